#include "producer/core/requests/access.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <string>

#include "common/limits.h"
#include "common/log.h"
#include "common/text/text.h"
#include "producer/core/ledger/refused.h"

namespace drainq::producer {

void Access::authorize(const RequestKinds::Any& kind, const wire::Request& request,
                       const Intent& intent) const {
  const std::string_view what = kind.needs_all_queues;
  what.empty() ? role(intent.purpose) : role(what, {Rights::Role::client});
  if (sender_.rights.queues.empty()) return;
  if (!what.empty()) forbid(fmt::format("only a key for all queues may {}", what));
  queue(intent.queue);
  batch(intent.batch);
  job(intent.job);
  if (kind.check) kind.check(kind.body(request), *this);
}

// A credit counts only on the connection of its hello.
void Access::authorize(const wire::FromConsumer& message) const {
  role("take jobs", {Rights::Role::consumer});
  if (message.has_credit()) return;
  for (const std::string& name : message.hello().queues()) queue(name);
  session(message.session());
}

void Access::authorize(const wire::Reports& reports) const {
  role("take jobs", {Rights::Role::consumer});
  session(reports.session());
}

void Access::role(Purpose purpose) const {
  using enum Rights::Role;
  switch (purpose) {
    case Purpose::follow:
      return role("read jobs", {reader, submitter, client});
    case Purpose::survey:
      return role("ask about more than one job or batch", {reader, client});
    case Purpose::submit:
      return role("submit", {submitter, client});
    case Purpose::operate:
    case Purpose::change:
    case Purpose::free_space:
      return role("change queues or jobs", {client});
  }
}

void Access::role(std::string_view what, std::initializer_list<Rights::Role> roles) const {
  if (std::ranges::count(roles, sender_.rights.role) > 0) return;
  forbid(fmt::format("its role, {}, may not {}", sender_.rights.role_name(), what));
}

void Access::queue(std::string_view name) const {
  if (name.empty() || sender_.rights.covers(std::string{name})) return;
  forbid(fmt::format("it is not for the queue '{}'", printable(name, limits::name_bytes)));
}

void Access::job(JobId id) const {
  if (id == 0) return;
  if (const Job job = jobs_.chunks.find(id)) queue_of("job", std::to_string(id), job.queue());
}

void Access::batch(std::string_view name) const {
  if (const BatchNumber number = name.empty() ? 0 : jobs_.batches.find(std::string{name})) {
    queue_of("batch", name, jobs_.batches.describe(number).queue());
  }
}

void Access::queue_of(std::string_view kind, std::string_view name,
                      const std::string& queue) const {
  if (sender_.rights.covers(queue)) return;
  forbid(fmt::format("it is not for the queue of {} {}", kind, name));
}

void Access::session(std::uint64_t id) const {
  const auto& held = jobs_.leases.holding(SessionId{id}).leases;
  if (!held.empty() && !sender_.may_speak_for(held.rbegin()->second->record.owner())) {
    forbid("the session is another key's");
  }
  if (sender_.rights.queues.empty()) return;
  const Queue* cleared = nullptr;
  for (const auto& [token, lease] : held) {
    if (&lease->queue == cleared || lease->jobs == 0) continue;
    cleared = &lease->queue;
    queue_of("job", std::to_string(lease->first), Job{&lease->chunk, lease->first}.queue());
  }
}

void Access::forbid(std::string_view why) const {
  // A consumer that is refused goes on asking, several times a second. So may a heartbeat.
  const bool repeats = sender_.rights.role == Rights::Role::consumer || is_heartbeat_;
  constexpr std::size_t most_remembered = 64;
  if (sender_.refusals_logged.size() >= most_remembered) sender_.refusals_logged.clear();
  if (!repeats || sender_.refusals_logged.emplace(why).second) {
    log().warn("refused {}: {}", sender_.label, why);
  }
  throw Refused{wire::Refusal::FORBIDDEN, fmt::format("{} is refused: {}", sender_.label, why)};
}

}  // namespace drainq::producer
