#include <spdlog/fmt/fmt.h>

#include <chrono>
#include <string>

#include "producer/format/job_options.h"
#include "tests/unit/lone_producer.h"

namespace drainq::producer {
namespace {

using namespace std::chrono_literals;

// A batch whose jobs each have one header.
template <class Value>
wire::Request batch_with_header(const std::string& name, int jobs, bool debounced,
                                const Value& value) {
  return LoneProducer::batch(name, "q", jobs, [&](int index, wire::JobOptions& options) {
    add_header(options, "h", value(index));
    if (!debounced) return;
    options.set_debounce(std::to_string(index));
    options.set_delay_ms(1000);
  });
}

}  // namespace

TEST_CASE("jobs share a lease only if they have the same headers", "[headers]") {
  LoneProducer producer;
  producer.boot();
  producer.ask(batch_with_header("b", 3, false, [](int index) { return index < 2 ? "a" : "b"; }));
  REQUIRE(producer.held.size() == 2);
  CHECK(producer.held[0].payloads_size() == 2);
  CHECK(producer.held[0].headers(0).value() == "a");
  CHECK(producer.held[1].headers(0).value() == "b");
  CHECK(producer.held[1].submitted_at() == producer.show(3).submitted_at());
}

TEST_CASE("the producer refuses headers that a handler could not be given", "[headers]") {
  LoneProducer producer;
  producer.boot();
  const auto refusal = [&](const std::string& headers) {
    return producer
        .ask("submit {queue: 'q' batch: 'b' parts {payloads: '' options {" + headers + "}}}")
        .refusal()
        .message();
  };
  const std::string most(8191, 'x');
  CHECK(refusal("headers {value: 'x'}").ends_with("needs a name"));
  CHECK(refusal("headers {name: 'a'} headers {name: 'a'}").ends_with("is given twice"));
  CHECK(refusal(R"(headers {name: 'a' value: '\0'})").ends_with("no NUL"));
  CHECK(refusal(R"(headers {name: '\377'})").ends_with("no NUL"));
  CHECK(refusal("headers {name: 'ab' value: '" + most + "'}").ends_with("8 KiB"));
  CHECK(refusal("headers {name: 'a' value: '" + most + "'}").empty());
}

TEST_CASE("a debounced payload brings its own headers, through a restart", "[headers][debounce]") {
  LoneProducer producer;
  producer.boot();
  producer.ask(batch_with_header("first", 1, true, [](int) { return "old"; }));
  producer.ask(batch_with_header("second", 1, true, [](int) { return "newer"; }));
  producer.stored_rows();
  producer.pass(1s);
  REQUIRE(producer.held.size() == 1);
  CHECK(producer.held[0].first_job() == 1);
  CHECK(producer.held[0].headers(0).value() == "newer");
}

TEST_CASE("debounced headers do not swell a row without bound", "[headers][debounce]") {
  LoneProducer producer;
  producer.boot();
  producer.ask(batch_with_header("first", 100, true, [](int) { return ""; }));
  const auto duplicates = [&](const std::string& batch, char filler) {
    const auto value = [&](int) { return std::string(8000, filler); };
    return producer.ask(batch_with_header(batch, 100, true, value)).submitted().duplicates();
  };
  CHECK(duplicates("second", 'a') < 20);
  CHECK(duplicates("third", 'b') == 100);
  const Changes rows = producer.stored_rows();
  for (const auto& [key, row] : rows.at(index_of(Table::segments))) {
    CHECK(row->size() < 200'000);
  }
}

}  // namespace drainq::producer
