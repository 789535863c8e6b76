#include "producer/format/match.h"

#include <drainq/error.h>
#include <spdlog/fmt/fmt.h>

#include <charconv>

#include "common/limits.h"
#include "common/sequences.h"
#include "common/text/text.h"
#include "producer/format/json_output.h"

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
  if (name == "cause") return match.set_cause(parse_cause(text));
  const auto* const field = wire::Match::descriptor()->FindFieldByName(std::string{name});
  wire::Match::GetReflection()->SetString(&match, field, std::string{text});
}

std::string cause_id(std::uint64_t cause) { return fmt::format("{:0{}x}", cause, cause_digits); }

void check_change(const wire::Select& select, bool meant, std::string_view confirmation) {
  const bool retry = select.action() == wire::Select::RETRY;
  for (const int state : select.states()) {
    if (is_final(static_cast<wire::State>(state)) == retry) continue;
    throw UsageError(retry ? "only failed, cancelled and succeeded jobs can be retried"
                           : "only waiting and running jobs can be cancelled");
  }
  if (retry || meant || select.has_batch() || select.dry_run()) return;
  throw UsageError(fmt::format("this cancels jobs of every batch in {}: add {} to count them",
                               select.has_queue() ? "queue " + select.queue() : "every queue",
                               confirmation));
}

void put_in_order(std::vector<std::uint64_t>& jobs, const wire::Select& select) {
  sort_unique(jobs);
  // Cancelling a job lets the next of its group start, so that one must be gone by then.
  if (select.action() == wire::Select::CANCEL || select.newest_first()) std::ranges::reverse(jobs);
}

}  // namespace drainq::format
