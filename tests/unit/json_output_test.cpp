#include "producer/format/json_output.h"

#include <google/protobuf/text_format.h>

#include <nlohmann/json.hpp>
#include <set>
#include <string>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/samples.h"

namespace drainq::test {
namespace {

template <class Message>
nlohmann::json json_shown_for(const std::string& text, const auto&... how) {
  Message message;
  REQUIRE(google::protobuf::TextFormat::ParseFromString(text, &message));
  std::string out;
  format::append_json(out, message, how...);
  return nlohmann::json::parse(out);
}

std::set<std::string> keys_annotated_in(const google::protobuf::Descriptor& type) {
  std::set<std::string> keys;
  for (const format::JsonMember& member : format::json_members(type)) keys.insert(member.key);
  return keys;
}

}  // namespace

TEST_CASE("a message is shown as JSON as its annotations say", "[format]") {
  const auto consumer = json_shown_for<wire::Consumer>(
      R"(name: "a\xff\x01" queues: ["q", "r"] session: 255 uptime_ms: 1500 pools {slots: 1})");
  CHECK(consumer.at("name") == "a\ufffd\x01");
  CHECK(consumer.at("queues") == nlohmann::json::array({"q", "r"}));
  CHECK(consumer.at("session") == "00000000000000ff");
  CHECK(consumer.at("uptime_seconds") == 1.5);
  CHECK(consumer.at("release").is_null());
  CHECK_FALSE(consumer.contains("pools"));

  const auto queue = json_shown_for<wire::Queue>(
      R"(counts {failed: 2} oldest_waiting_ms: 0 blocked_by: BLOCKER_NO_CONSUMER last_error_at: 1
         breaker: true tenants {name: "\xff" rate: 0.5})");
  CHECK(queue.at("failed") == 2);
  CHECK(queue.at("oldest_waiting_seconds") == 0);
  CHECK(queue.at("blocked_by") == "no_consumer");
  CHECK(queue.at("last_error_at") == "1970-01-01T00:00:00.001Z");
  CHECK(queue.at("breaker") == "closed");
  CHECK(queue.at("tenants").at(0).at("name_base64") == "/w==");
  CHECK(queue.at("tenants").at(0).at("rate") == 0.5);
  CHECK_FALSE(queue.contains("totals"));
}

TEST_CASE("a job and a run, written by hand, have the members that are annotated", "[format]") {
  const std::string run = R"({end: FAILED error: "e" stderr_tail: "s" stderr_cut: true exit_code: 1
                              started_at: 1 finished_at: 2 consumer: "c" release: "r"})";
  const auto keys_of = [](const nlohmann::json& object) {
    std::set<std::string> keys;
    for (const auto& member : object.items()) keys.insert(member.key());
    return keys;
  };
  const format::JobFields all{.payload = true, .details = true};
  auto keys = keys_of(json_shown_for<wire::Job>("state: STATE_FAILED outcome " + run, all));
  const auto running = json_shown_for<wire::Job>(
      R"(state: STATE_RUNNING progress: "p" due_at: 1 submitted_at: 1 checkpoint_bytes: 0 parent: 1
         last_step: 2 next_step: 2 waits_at: "w" unread_signals: 1 last_run )" +
          run,
      all);
  keys.merge(keys_of(running));
  CHECK(keys == keys_annotated_in(*wire::Job::descriptor()));
  CHECK(keys_of(running.at("last_run")) == keys_annotated_in(*wire::Run::descriptor()));
}

TEST_CASE("an enum's values have words, and only those words are read", "[format]") {
  CHECK(format::name_of(wire::Run::HANDED_BACK) == "handed_back");
  CHECK(format::name_of(wire::Run::FAILED_FOR_GOOD) == "failed");
  CHECK(format::name_of(wire::STATE_UNSPECIFIED) == "unknown");
  CHECK(format::word_among(format::words_of<wire::State>(), 99) == "unknown");
  CHECK(format::value_named<wire::State>("state", "cancelled") == wire::STATE_CANCELLED);
  for (const std::string word : {"", "unspecified", "FAILED"}) {
    CHECK(usage_error([&] { format::value_named<wire::State>("state", word); }) ==
          "state is waiting, running, succeeded, failed or cancelled, not '" + word + "'");
  }
}

}  // namespace drainq::test
