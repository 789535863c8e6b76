#pragma once

#include <hiredis.h>

#include <cstddef>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace drainq::bench {

using RedisCommand = std::vector<std::string_view>;
using RedisReply = std::unique_ptr<redisReply, decltype(&freeReplyObject)>;

inline std::string_view text(const redisReply* reply) { return {reply->str, reply->len}; }

inline std::span<redisReply*> items(const redisReply* reply) {
  return {reply->element, reply->elements};
}

// A pipelined connection to Redis on loopback. Every error is thrown.
class RedisConnection {
 public:
  explicit RedisConnection(int port) : context_(redisConnect("127.0.0.1", port), redisFree) {
    check(context_->err == 0);
  }

  void append(const RedisCommand& command) {
    words_.clear();
    sizes_.clear();
    for (const auto word : command) {
      words_.push_back(word.data());
      sizes_.push_back(word.size());
    }
    check(redisAppendCommandArgv(context_.get(), static_cast<int>(words_.size()), words_.data(),
                                 sizes_.data()) == REDIS_OK);
  }

  void flush() {
    for (int done = 0; done == 0;) check(redisBufferWrite(context_.get(), &done) == REDIS_OK);
  }

  RedisReply receive() {
    void* raw = nullptr;
    check(redisGetReply(context_.get(), &raw) == REDIS_OK);
    RedisReply reply(static_cast<redisReply*>(raw), freeReplyObject);
    if (reply->type == REDIS_REPLY_ERROR) throw std::runtime_error(std::string(text(reply.get())));
    return reply;
  }

  RedisReply call(const RedisCommand& command) {
    append(command);
    return receive();
  }

 private:
  void check(bool succeeded) const {
    if (!succeeded) throw std::runtime_error(context_->errstr);
  }

  std::unique_ptr<redisContext, decltype(&redisFree)> context_;
  std::vector<const char*> words_;
  std::vector<std::size_t> sizes_;
};

}  // namespace drainq::bench
