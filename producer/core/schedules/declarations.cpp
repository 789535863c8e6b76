#include "producer/core/schedules/declarations.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <span>
#include <unordered_set>
#include <utility>

#include "common/limits.h"
#include "common/text/text.h"
#include "producer/core/ledger/refused.h"

namespace drainq::producer {

// Unrelated applications may have the same label.
bool Declarations::is_rejected(const Code& code) {
  return std::ranges::any_of(
      parts_.verdicts.rejecting_queues(code.release), [&](const auto& queue) {
        return code.served.empty() || std::ranges::binary_search(code.served, hash(queue));
      });
}

// Takes in lapses and verdicts. Returns about how much memory the rest have.
std::size_t Declarations::refresh() {
  constexpr std::size_t crew_bytes = 512;
  constexpr std::size_t worker_bytes = 80;
  const auto lapsed = [&](const auto& each) {
    return each.second.due <= parts_.sessions.listened();
  };
  std::size_t bytes = 0;
  for (auto& [name, owner] : owners_) {
    for (auto& [code, crew] : owner.crews) {
      const bool counted = std::exchange(crew.counts, !is_rejected(code));
      const bool shrank = std::erase_if(crew.workers, lapsed) > 0;
      if (counted != crew.counts || (counted && shrank)) owner.view = ++last_view_;
      if (crew.workers.empty()) continue;
      bytes += crew_bytes + std::span{code.names}.size_bytes() +
               std::span{code.served}.size_bytes() + (crew.workers.size() * worker_bytes);
    }
    std::erase_if(owner.crews, [](const auto& each) { return each.second.workers.empty(); });
  }
  std::erase_if(owners_, [](const auto& each) { return each.second.crews.empty(); });
  return bytes;
}

void Declarations::answer(const wire::Declare& request, const Rights& rights, wire::Declared& out) {
  check_name("owner", request.owner());
  if (!request.release().empty()) check_release(request.release());
  if (request.worker() == 0 || std::cmp_greater(request.schedules_size(), limits::declared_names)) {
    throw UsageError{fmt::format("a worker needs an id that is not 0, and may declare {} schedules",
                                 limits::declared_names)};
  }
  if (std::cmp_greater(request.queues_size(), limits::queues_per_consumer)) {
    throw UsageError{fmt::format("a worker may serve {} queues", limits::queues_per_consumer)};
  }
  Code code{.release = request.release(), .queues = rights.queues};
  for (const std::string& queue : request.queues()) code.served.push_back(hash(queue));
  std::ranges::sort(code.served);
  for (const std::string& name : request.schedules()) {
    check_name("schedule", name);
    code.names.push_back(hash(name));
  }
  std::ranges::sort(code.names);

  const std::int64_t due = parts_.sessions.listened() + lapse_;
  bool known = false;
  for (auto& [its_code, crew] : owners_[request.owner()].crews) {
    const auto found = crew.workers.find(request.worker());
    if (found == crew.workers.end()) continue;
    known =
        !request.leaving() && found->second.due > parts_.sessions.listened() && its_code == code;
    found->second.due = known ? due : 0;
  }
  const std::size_t bytes = refresh();
  if (request.leaving()) return;
  if (!known && bytes >= limits::declaration_bytes) {
    throw Refused{wire::Refusal::BUSY, "the producer has no room for more declared schedules"};
  }
  Owner& owner = owners_[request.owner()];
  if (!known) {
    const auto uptime = std::min<std::uint64_t>(request.uptime_ms(), limits::duration.count());
    Crew& crew = owner.crews[code];
    crew.workers[request.worker()] = {meta_.now() - static_cast<std::int64_t>(uptime), due};
    crew.counts = !is_rejected(code);
    if (crew.counts || owner.view == 0) owner.view = ++last_view_;
  }
  assign(owner, code, request, out);
  out.set_view(owner.view);
}

void Declarations::assign(Owner& owner, const Code& code, const wire::Declare& request,
                          wire::Declared& out) {
  Crew& own = owner.crews.at(code);
  Worker& worker = own.workers.at(request.worker());
  const auto is_newer = [&](const auto& other) {
    return std::pair{other.second.started, other.first} >
           std::pair{worker.started, request.worker()};
  };
  std::unordered_set<std::uint64_t> left;
  // After a restart it may be heard before its successor, and each change of timing moves the
  // times.
  const bool may_set =
      has_heard_all() || meta_.now() - worker.started <= parts_.sessions.listened();
  if (own.counts && may_set) left.insert(code.names.begin(), code.names.end());
  out.set_prunes(own.counts && has_heard_all());
  // Of any owner, since an application may get another name.
  for (const auto& [name, any] : owners_) {
    for (const auto& [other, crew] : any.crews) {
      // A worker cannot leave its schedules to one whose key may not reach them.
      const bool reaches = other.queues.empty() || other.queues == code.queues;
      if (!crew.counts || !reaches || std::ranges::none_of(crew.workers, is_newer)) continue;
      if (&any == &owner) out.set_prunes(false);
      if (left.empty()) continue;
      for (const std::uint64_t each : other.names) left.erase(each);
    }
  }
  std::uint64_t sets = 0;
  for (const std::string& name : request.schedules()) {
    if (left.erase(hash(name)) == 0) continue;
    out.add_to_set(name);
    sets += hash(name);
  }
  // It may have set a schedule just after its successor did, who must then do so again.
  if (worker.sets != 0 && worker.sets != sets) owner.view = ++last_view_;
  worker.sets = sets;
}

ScheduleRequests::Spared Declarations::spared(const wire::SetSchedules& request) {
  refresh();
  return [this, &request](const wire::ScheduleSpec& spec) {
    if (!request.has_owner()) return false;
    if (spec.owner() != request.owner()) return true;
    // A removal may have been on its way through a restart.
    if (!spec.owner().empty() && !has_heard_all()) return true;
    const std::uint64_t name = hash(spec.name());
    const auto owner = owners_.find(spec.owner());
    return owner != owners_.end() &&
           std::ranges::any_of(owner->second.crews, [&](const auto& each) {
             return each.second.counts && std::ranges::binary_search(each.first.names, name) &&
                    is_within(each.first.queues, spec.queue());
           });
  };
}

}  // namespace drainq::producer
