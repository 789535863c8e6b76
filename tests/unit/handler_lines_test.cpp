#include <string>
#include <utility>
#include <vector>

#include "consumer/handlers/persistent_lines.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

namespace drainq::consumer {
namespace {

std::string meaning_of(const std::string& members) {
  const HandlerLine said = read_handler_line(R"({"id":1,)" + members + "}");
  REQUIRE(said.id == "1");
  std::string meaning = said.fault;
  if (said.answer) {
    meaning += wire::Run::End_Name(said.answer->end()) + ":" + said.answer->output() +
               said.answer->error();
  }
  if (said.stopped) meaning += " stopped";
  if (said.checkpoint) meaning += " checkpoint:" + *said.checkpoint;
  if (said.progress) meaning += " progress:" + *said.progress;
  if (said.log) meaning += " log:" + *said.log;
  return meaning;
}

TEST_CASE("the fields of a struct that were not set have no effect", "[handlers]") {
  const std::string empty_notes = R"(,"checkpoint":"","progress":0,"log":"")";
  const std::string zeros = R"(,"snooze":0,"scope":"","stopped":false,"output_base64":"")";
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"("output":"OK","error":"")", "SUCCEEDED:OK"},
      {R"("output":"OK","error":"","retry":false)" + zeros + empty_notes, "SUCCEEDED:OK"},
      {R"("output":"","error":"","snooze":"")", "SUCCEEDED:"},
      {R"("output":0,"error":false)", "SUCCEEDED:0"},
      {R"("output":null,"error":null,"progress":null)", "SUCCEEDED:null"},
      {R"("output":null,"output_base64":"YQ==")", "SUCCEEDED:a"},
      {R"("output":"","output_base64":"YQ==","error":"")", "SUCCEEDED:a"},
      {R"("output":"","error":"no","retry":true)" + zeros + empty_notes, "FAILED:no"},
      {R"("output":"OK","error":{})", "FAILED:{}"},
      {R"("output":"","error":"","snooze":"5s","scope":"")", "SNOOZED:"},
      {R"("snooze":0)", "SNOOZED:"},
      {R"("output":"","error":"","stopped":true)", " stopped"},
      {R"("output":"","error":"","progress":"50%","checkpoint":"")" + zeros,
       "SUCCEEDED: progress:50%"},
      {R"("output":null,"error":null,"log":"done")", "SUCCEEDED:null log:done"},
      {R"("output":"","error":null,"log":"done")", "SUCCEEDED: log:done"},
      {R"("error":null,"checkpoint":5)", " checkpoint:5"},
      {R"("output":"OK","error":"","log":"done")", "SUCCEEDED:OK log:done"},
      {R"("output":"","log":"done")", "SUCCEEDED: log:done"},
      {R"("checkpoint":"")", " checkpoint:"},
      {R"("progress":0)", " progress:0"}};
  for (const auto& [members, meaning] : cases) {
    INFO(members);
    CHECK(meaning_of(members) == meaning);
  }
}

TEST_CASE("an exception without a message is no success", "[handlers]") {
  for (const char* members : {R"("error":"")", R"("output":null,"error":"")",
                              R"("output":null,"error":"","log":"Traceback")"}) {
    CHECK(meaning_of(members).starts_with(R"(FAILED:the handler gave an empty "error")"));
  }
  CHECK(meaning_of(R"("error":null)").empty());
}

TEST_CASE("text for people is taken as it was written if it is not valid JSON", "[handlers]") {
  CHECK(meaning_of(R"("error":"no \udce9","retry":false)") == R"(FAILED_FOR_GOOD:no \udce9)");
  CHECK(meaning_of(R"("log":"cut \ud83d")") == R"( log:cut \ud83d)");
  CHECK(meaning_of(R"("progress":NaN)") == " progress:NaN");
}

TEST_CASE("a damaged answer is put down to its job, wherever the id stands", "[handlers]") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"("output":"\ud83d")", R"("output" has half of a surrogate pair)"},
      {R"("output":{"id":2,"a":["\ude00,\"}"]})", R"("output" has half of a surrogate pair)"},
      {"\"output\":\"caf\xe9\"", "not valid UTF-8"},
      {"\"output\":\"a\tb\"", "a control character"},
      {R"("output":undefined)", "true, false and null"},
      {R"("output":)" + std::string(300, '[') + std::string(300, ']'), "nested deeper"},
      {R"("output":1,"output":2)", "given twice"},
      {R"("output_base64":"_w")", "not valid base64"}};
  for (const auto& [members, fault] : cases) {
    for (const auto& line : {R"({"id":1,)" + members + "}", "{" + members + R"(, "id": 1} )"}) {
      INFO(line);
      const HandlerLine said = read_handler_line(line);
      CHECK(said.id == "1");
      CHECK(said.meant_to_end);
      CHECK_FALSE(said.answer);
      CHECK(test::contains(said.fault, fault));
    }
  }
}

TEST_CASE("a line that may hold two answers is put down to neither job", "[handlers]") {
  for (const char* line : {R"({"id":1,"output":"a"}{"id":2,"output":"b"})",
                           R"({"id":1,"output":"a{"id":2,"output":"b"})"}) {
    const HandlerLine said = read_handler_line(line);
    CHECK_FALSE(said.id);
    CHECK_FALSE(said.fault.empty());
  }
}

}  // namespace
}  // namespace drainq::consumer
