#include "producer/format/match.h"

#include <drainq/error.h>
#include <spdlog/fmt/fmt.h>

#include <charconv>

#include "common/limits.h"
#include "common/text/text.h"

namespace drainq::format {
namespace {

constexpr std::size_t cause_digits = 12;

std::uint64_t parse_cause(std::string_view text) {
  std::uint64_t cause = 0;
  const char* const end = text.data() + text.size();
  if (text.size() != cause_digits || std::from_chars(text.data(), end, cause, 16).ptr != end) {
    throw UsageError(fmt::format(
        "'{}' is not a cause: that is {} hexadecimal digits, as `drainq failures` prints them",
        printable(text, limits::name_bytes), cause_digits));
  }
  return cause;
}

}  // namespace

void set_match(wire::Select& select, std::string_view name, std::string_view text) {
  // An empty value is most often an unset shell variable, and must not select everything.
  if (text.empty() || text.size() > limits::key_bytes) {
    throw UsageError(
        fmt::format("the {} to look for must have from 1 to {} bytes", name, limits::key_bytes));
  }
  wire::Match& match = *select.mutable_match();
  if (name == "cause") match.set_cause(parse_cause(text));
  if (name == "error") *match.mutable_error() = text;
  if (name == "payload") *match.mutable_payload() = text;
  if (name == "tenant") *match.mutable_tenant() = text;
  if (name == "group") *match.mutable_group() = text;
  if (name == "consumer") *match.mutable_consumer() = text;
  if (name == "release") *match.mutable_release() = text;
}

std::string cause_id(std::uint64_t cause) { return fmt::format("{:0{}x}", cause, cause_digits); }

}  // namespace drainq::format
