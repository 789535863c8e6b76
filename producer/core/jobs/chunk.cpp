#include "producer/core/jobs/chunk.h"

#include <utility>

#include "common/limits.h"

namespace drainq::producer {
namespace {

enum StateCode : std::int32_t {
  place_bits = 0x0f,
  history_bit = 0x10,
  checkpoint_bit = 0x20,
  suspect_bit = 0x40,
  replaced_bit = 0x80,
  debouncing_bit = 0x100,
  revived_bit = 0x200,
  awaited_bit = 0x400,
  unmet_bit = 0x800,
  outdated_bit = 0x1000,
  large_output_bit = 0x2000,
  step_rows_bit = 0x4000,
  stepped_bit = 0x8000,
  awaits_unit = 0x10000,  // Two bits.
};

int code_of_state(const JobState& state) {
  return static_cast<int>(state.place) | (state.history ? history_bit : 0) |
         (state.checkpoint ? checkpoint_bit : 0) | (state.suspect ? suspect_bit : 0) |
         (state.replaced ? replaced_bit : 0) | (state.debouncing ? debouncing_bit : 0) |
         (state.revived ? revived_bit : 0) | (state.awaited ? awaited_bit : 0) |
         (state.unmet ? unmet_bit : 0) | (state.outdated ? outdated_bit : 0) |
         (state.large_output ? large_output_bit : 0) | (state.step_rows ? step_rows_bit : 0) |
         (state.stepped ? stepped_bit : 0) | (static_cast<int>(state.awaits) * awaits_unit);
}

}  // namespace

wire::State JobState::state() const {
  if (place == Place::succeeded) return wire::STATE_SUCCEEDED;
  if (place == Place::failed) return wire::STATE_FAILED;
  if (place == Place::cancelled) return wire::STATE_CANCELLED;
  return lease != nullptr ? wire::STATE_RUNNING : wire::STATE_WAITING;
}

std::uint32_t Job::max_attempts() const {
  return options().has_attempts() ? options().attempts() : limits::default_attempts;
}

void Chunk::index() {
  keys = RepeatedBytes{record->keys()};
  std::string{}.swap(*record->mutable_keys());
  parts.reserve(record->parts_size());
  states.reserve(last() - first() + 1);
  const std::string* queue = nullptr;
  for (stored::Chunk::Part& part : *record->mutable_parts()) {
    if (queue == nullptr || !part.queue().empty()) queue = &part.queue();
    parts.push_back({&part, queue, first() + states.size()});
    states.resize(states.size() + part.jobs(),
                  {.part = static_cast<std::uint16_t>(parts.size() - 1)});
  }
}

// Four numbers for each run of jobs in the same state: how many, the code, the time after that of
// the run before, and then the attempts or, if they are final, how far on their outcome's key is.
void Chunk::encode_states(stored::States& out) const {
  std::int64_t time = record->due();
  for (auto run = states.begin(); run != states.end();) {
    const int code = code_of_state(*run);
    const auto end = std::find_if(run + 1, states.end(), [&](const JobState& next) {
      return next.time != run->time || next.outcome != run->outcome ||
             next.attempts != run->attempts || code_of_state(next) != code;
    });
    out.add_runs(end - run);
    out.add_runs(code);
    out.add_runs(run->time - std::exchange(time, run->time));
    out.add_runs(run->final() ? run->outcome - (end - 1 - states.begin()) : run->attempts);
    run = end;
  }
}

void Chunk::decode_states(const stored::States& in) {
  std::int64_t time = record->due();
  std::size_t next = 0;
  for (int i = 0; i + 3 < in.runs_size(); i += 4) {
    const std::size_t end = std::min<std::size_t>(next + in.runs(i), states.size());
    const std::int64_t code = in.runs(i + 1);
    time += in.runs(i + 2);
    JobState like{.time = time,
                  .place = static_cast<Place>(code & place_bits),
                  .awaits = static_cast<Awaits>(code / awaits_unit % 4),
                  .history = (code & history_bit) != 0,
                  .checkpoint = (code & checkpoint_bit) != 0,
                  .suspect = (code & suspect_bit) != 0,
                  .replaced = (code & replaced_bit) != 0,
                  .debouncing = (code & debouncing_bit) != 0,
                  .revived = (code & revived_bit) != 0,
                  .awaited = (code & awaited_bit) != 0,
                  .unmet = (code & unmet_bit) != 0,
                  .outdated = (code & outdated_bit) != 0,
                  .large_output = (code & large_output_bit) != 0,
                  .step_rows = (code & step_rows_bit) != 0,
                  .stepped = (code & stepped_bit) != 0};
    if (like.final()) {
      like.outcome = static_cast<std::uint16_t>(in.runs(i + 3) + end - 1);
    } else {
      like.attempts = static_cast<std::uint32_t>(in.runs(i + 3));
    }
    for (; next < end; ++next) {
      like.part = states[next].part;
      states[next] = like;
    }
  }
}

}  // namespace drainq::producer
