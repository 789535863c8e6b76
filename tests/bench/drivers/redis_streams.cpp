// A job queue on Redis Streams, with one submitter and two consumers that echo.

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <latch>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "tests/bench/drivers/driver.h"
#include "tests/bench/drivers/redis_connection.h"

namespace drainq::bench {
namespace {

using Entries = std::span<redisReply*>;

// The entries in an answer to XREAD or XREADGROUP, each [id, [field, value]].
Entries entries(const RedisReply& reply) {
  if (reply->type == REDIS_REPLY_NIL) return {};
  return items(reply->element[0]->element[1]);
}

std::string_view id_of(const redisReply* entry) { return text(entry->element[0]); }
std::string_view value_of(const redisReply* entry) { return text(entry->element[1]->element[1]); }

// The results, their acknowledgement and the request for more jobs share one write and one sync.
// `store` appends the commands that store the results of some jobs, and returns how many.
template <typename Store, typename Acknowledged>
void consume(const std::stop_token& stop, int port, const std::string& name, std::size_t pipeline,
             Store store, Acknowledged acknowledged) {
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
    RedisCommand acknowledge{"XACK", "jobs", "consumers"};
    for (const auto* job : jobs) acknowledge.push_back(id_of(job));
    int unanswered = store(redis, jobs);
    redis.append(acknowledge);
    redis.append(read);
    for (; unanswered > 0; --unanswered) redis.receive();
    acknowledged(redis.receive()->integer);
  }
}

RedisCommand with_results(RedisCommand command, Entries jobs) {
  for (const auto* job : jobs) {
    command.push_back(id_of(job));
    command.push_back(value_of(job));
  }
  return command;
}

// An id starts with the time in milliseconds.
std::int64_t milliseconds_of(const redisReply* entry) {
  return std::stoll(std::string(id_of(entry)));
}

// The jobs of each tenth of a second share a hash, which costs Redis far less than a key for each
// result. A job's id still leads to its result.
int store_and_purge(RedisConnection& redis, Entries jobs, const std::string& keep_ms) {
  const auto tenth_of = [](const redisReply* job) { return milliseconds_of(job) / 100; };
  const auto oldest_kept = std::to_string(milliseconds_of(jobs.front()) - std::stoll(keep_ms));
  redis.append({"XTRIM", "jobs", "MINID", "~", oldest_kept});
  int commands = 1;
  for (; !jobs.empty(); commands += 2) {
    const auto tenth = tenth_of(jobs.front());
    const auto end = std::ranges::upper_bound(jobs, tenth, {}, tenth_of);
    const auto hash = fmt::format("results:{}", tenth);
    redis.append(with_results({"HSET", hash}, {jobs.begin(), end}));
    redis.append({"PEXPIRE", hash, keep_ms});
    jobs = {end, jobs.end()};
  }
  return commands;
}

// Two consumers for another program's jobs, until this one is killed.
void consume_and_purge(int port, const std::string& keep_ms) {
  constexpr std::size_t most_jobs = 1000;
  const auto consumer = [&](const std::string& name) {
    const auto store = [&](RedisConnection& redis, Entries jobs) {
      return store_and_purge(redis, jobs, keep_ms);
    };
    consume({}, port, name, most_jobs, store, [](std::ptrdiff_t) {});
  };
  const std::jthread first(consumer, "first");
  const std::jthread second(consumer, "second");
  fmt::print(stderr, "consuming\n");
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
  require(throughput || (arguments.size() == 3 &&
                         (arguments[0] == "round-trip" || arguments[0] == "consume")),
          "usage: throughput PORT FILE PIPELINE | round-trip PORT FILE | consume PORT KEEP_MS");
  const int port = std::stoi(arguments[1]);
  RedisConnection redis(port);
  redis.call({"XGROUP", "CREATE", "jobs", "consumers", "$", "MKSTREAM"});
  if (arguments[0] == "consume") {
    consume_and_purge(port, arguments[2]);
    return;
  }

  const auto payloads = read_payloads(arguments[2]);
  const std::size_t pipeline = throughput ? std::stoul(arguments[3]) : 1;
  // A hash takes many results in one command; only a stream wakes a reader.
  const auto store = [&](RedisConnection& connection, Entries jobs) {
    connection.append(with_results(
        throughput ? RedisCommand{"HSET", "results"} : RedisCommand{"XADD", "results", "*"}, jobs));
    return 1;
  };
  std::latch unfinished(std::ssize(payloads));
  const auto consumer = [&](const std::stop_token& stop, const std::string& name) {
    consume(stop, port, name, pipeline, store,
            [&](std::ptrdiff_t jobs) { unfinished.count_down(jobs); });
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
