// A job queue on Redis Streams, with one submitter and two consumers that echo.

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cstddef>
#include <latch>
#include <span>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "tests/bench/drivers/driver.h"
#include "tests/bench/drivers/redis_connection.h"

namespace drainq::bench {
namespace {

// Where consumers put results. A hash takes many in one command; only a stream wakes a reader.
enum class Results : bool { hash, stream };

// The entries in an answer to XREAD or XREADGROUP, each [id, [field, value]].
std::span<redisReply*> entries(const RedisReply& reply) {
  if (reply->type == REDIS_REPLY_NIL) return {};
  return items(reply->element[0]->element[1]);
}

std::string_view id_of(const redisReply* entry) { return text(entry->element[0]); }
std::string_view value_of(const redisReply* entry) { return text(entry->element[1]->element[1]); }

// The results, their acknowledgement and the request for more jobs share one write and one sync.
void consume(const std::stop_token& stop, int port, const std::string& name, std::size_t pipeline,
             Results results, std::latch& unfinished) {
  RedisConnection redis(port);
  const auto count = std::to_string(pipeline);
  const RedisCommand read{"XREADGROUP", "GROUP", "consumers", name,   "COUNT", count,
                          "BLOCK",      "100",   "STREAMS",   "jobs", ">"};
  redis.append(read);
  while (!stop.stop_requested()) {
    const auto reply = redis.receive();
    const auto jobs = entries(reply);
    if (jobs.empty()) {
      redis.append(read);
      continue;
    }
    RedisCommand store = results == Results::hash ? RedisCommand{"HSET", "results"}
                                                  : RedisCommand{"XADD", "results", "*"};
    RedisCommand acknowledge{"XACK", "jobs", "consumers"};
    for (const auto* job : jobs) {
      store.push_back(id_of(job));
      store.push_back(value_of(job));
      acknowledge.push_back(id_of(job));
    }
    redis.append(store);
    redis.append(acknowledge);
    redis.append(read);
    redis.receive();
    unfinished.count_down(redis.receive()->integer);
  }
}

// Sends each pipeline before it reads the answers to the last, so Redis never waits for it.
std::vector<std::string> submit(RedisConnection& redis, const std::vector<std::string>& payloads,
                                std::size_t pipeline) {
  std::vector<std::string> ids;
  ids.reserve(payloads.size());
  RedisCommand add{"XADD", "jobs", "*", "p", ""};
  for (std::size_t sent = 0; ids.size() < payloads.size();) {
    const auto answered = sent;
    for (const auto end = std::min(sent + pipeline, payloads.size()); sent < end; ++sent) {
      add.back() = payloads[sent];
      redis.append(add);
    }
    redis.flush();
    while (ids.size() < answered) ids.emplace_back(text(redis.receive().get()));
  }
  return ids;
}

void check_results(RedisConnection& redis, const std::vector<std::string>& ids,
                   const std::vector<std::string>& payloads) {
  RedisCommand get{"HMGET", "results"};
  get.insert(get.end(), ids.begin(), ids.end());
  const auto outputs = redis.call(get);
  require(std::ranges::equal(items(outputs.get()), payloads, {}, text),
          "the results differ from the payloads");
}

void drive(const Arguments& arguments) {
  const bool throughput = arguments.size() == 4 && arguments[0] == "throughput";
  require(throughput || (arguments.size() == 3 && arguments[0] == "round-trip"),
          "usage: throughput PORT FILE PIPELINE | round-trip PORT FILE");
  const int port = std::stoi(arguments[1]);
  const auto payloads = read_payloads(arguments[2]);
  const std::size_t pipeline = throughput ? std::stoul(arguments[3]) : 1;

  RedisConnection redis(port);
  redis.call({"XGROUP", "CREATE", "jobs", "consumers", "$", "MKSTREAM"});
  std::latch unfinished(std::ssize(payloads));
  const auto consumer = [&](const std::stop_token& stop, const std::string& name) {
    consume(stop, port, name, pipeline, throughput ? Results::hash : Results::stream, unfinished);
  };
  const std::jthread first(consumer, "first");
  const std::jthread second(consumer, "second");

  if (throughput) {
    const auto started = Clock::now();
    const auto ids = submit(redis, payloads, pipeline);
    unfinished.wait();
    fmt::print("{}\n", seconds(Clock::now() - started));
    check_results(redis, ids, payloads);
    return;
  }
  std::string last = "0";
  time_round_trips(payloads, [&](const std::string& payload) {
    redis.append({"XADD", "jobs", "*", "p", payload});
    redis.append({"XREAD", "BLOCK", "0", "STREAMS", "results", last});
    redis.receive();
    const auto reply = redis.receive();
    last = id_of(entries(reply).front());
    return std::string(value_of(entries(reply).front()));
  });
}

}  // namespace
}  // namespace drainq::bench

int main(int argc, char** argv) {
  return drainq::bench::run_driver(argc, argv, drainq::bench::drive);
}
