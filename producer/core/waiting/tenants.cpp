#include "producer/core/waiting/tenants.h"

#include <algorithm>
#include <cmath>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

constexpr char tenant_timer = 't';
constexpr char every_tenant = '\1';  // In a timer's name, in place of the NUL after the queue.
constexpr double catch_up_ms = 50;   // Enough to make up for a turn that comes late.
constexpr double rate_memory_ms = 1000;
constexpr std::size_t tenant_page = 256;

bool is_limited(const stored::Tenant& tenant) {
  return tenant.concurrency() > 0 || tenant.rate() > 0;
}

double rate_of(const Queue& queue, const stored::Tenant& tenant) {
  return tenant.rate() > 0 ? tenant.rate() : queue.record.tenant_rate();
}

Scan tenants_from(const Queue& queue, const std::string& from) {
  return {Table::tenants, named(within(queue.name, from)), Key{queue.name + '\1', lowest_number},
          tenant_page};
}

}  // namespace

void Tenants::read_ahead(const Queue& queue, std::span<const std::string> tenants) {
  if (!ledger_.remote() || queue.record.tenant_rows() == 0) return;
  std::vector<Scan> scans;
  for (const std::string& tenant : tenants) {
    std::string name = within(queue.name, tenant);
    if (!cache_.contains(name)) scans.push_back(exactly(Table::tenants, named(std::move(name))));
  }
  ledger_.read_ahead(std::move(scans));
}

Tenants::Entry& Tenants::load(const Queue& queue, const std::string& tenant) {
  const auto [entry, added] = cache_.try_emplace(within(queue.name, tenant));
  if (added && queue.record.tenant_rows() > 0) {
    if (auto found = ledger_.find<stored::Tenant>(Table::tenants, named(entry->first))) {
      entry->second = {.record = std::move(*found), .counted = true};
    }
  }
  return entry->second;
}

const stored::Tenant& Tenants::get(const Queue& queue, const std::string& tenant) {
  return queue.record.tenant_rows() == 0 ? stored::Tenant::default_instance()
                                         : load(queue, tenant).record;
}

stored::Tenant& Tenants::edit(Queue& queue, const std::string& tenant) {
  Entry& entry = load(queue, tenant);
  if (std::exchange(entry.edited_in, &queue) == nullptr)
    dirty_.push_back(within(queue.name, tenant));
  if (!std::exchange(entry.counted, true)) {
    queues_.edit(queue).set_tenant_rows(queue.record.tenant_rows() + 1);
  }
  return entry.record;
}

std::uint64_t Tenants::allowance_when_idle(const Queue& queue, const std::string& tenant) {
  const stored::Tenant& record = get(queue, tenant);
  if (record.paused() || record.snoozed_until() > meta_.now()) return 0;
  const double rate = rate_of(queue, record);
  if (rate == 0) return UINT64_MAX;
  if (record.next_start() == 0) return 1;
  const double late_ms = static_cast<double>(meta_.now()) - record.next_start();
  return late_ms < 0 ? 0
                     : 1 + static_cast<std::uint64_t>(std::min(late_ms, catch_up_ms) * rate / 1000);
}

std::uint64_t Tenants::allowance(const Queue& queue, const std::string& tenant) {
  const std::uint64_t jobs = allowance_when_idle(queue, tenant);
  const std::uint32_t own = get(queue, tenant).concurrency();
  const std::uint64_t most = own > 0 ? own : queue.record.tenant_concurrency();
  return most == 0 ? jobs : std::min(jobs, left_of(most, queue.running_for(tenant)));
}

void Tenants::started(Queue& queue, const std::string& tenant) {
  const double rate = rate_of(queue, get(queue, tenant));
  if (rate == 0) return;
  stored::Tenant& record = edit(queue, tenant);
  const auto now = static_cast<double>(meta_.now());
  const double from =
      record.next_start() == 0 ? now : std::max(record.next_start(), now - catch_up_ms);
  record.set_next_start(from + std::min<double>(1000 / rate, limits::duration.count()));
}

void Tenants::snooze(Queue& queue, const std::string& tenant, std::int64_t until) {
  stored::Tenant& record = edit(queue, tenant);
  record.set_snoozed_until(std::max(record.snoozed_until(), until));
}

void Tenants::configure(Queue& queue, const wire::Configure& change) {
  stored::Queue& settings = queues_.edit(queue);
  queue.search_from = {};
  if (change.each_tenant()) {
    if (change.has_concurrency()) settings.set_tenant_concurrency(change.concurrency());
    if (!change.has_rate() || change.rate() == settings.tenant_rate()) return;
    settings.set_tenant_rate(std::abs(change.rate()));
    return set_timer(meta_.now(), queue.name + every_tenant);
  }
  stored::Tenant& record = edit(queue, change.tenant());
  const bool was_limited = is_limited(record);
  if (change.has_paused()) record.set_paused(change.paused());
  if (change.has_paused() && !change.paused()) record.clear_snoozed_until();
  if (change.has_concurrency()) record.set_concurrency(change.concurrency());
  if (change.has_rate() && change.rate() != record.rate()) {
    record.set_rate(std::abs(change.rate()));
    record.clear_next_start();
  }
  settings.set_limited_tenants(settings.limited_tenants() + (is_limited(record) ? 1 : 0) -
                               (was_limited ? 1 : 0));
  set_timer(meta_.now(), within(queue.name, change.tenant()));
}

bool Tenants::forget(Queue& queue) {
  stored::Queue& settings = queues_.edit(queue);
  settings.clear_tenant_concurrency();
  settings.clear_tenant_rate();
  const auto rows = ledger_.scan(tenants_from(queue, {}));
  for (const Row& row : rows) {
    stored::Tenant& record = edit(queue, row.key.name.substr(queue.name.size() + 1));
    if (is_limited(record)) settings.set_limited_tenants(settings.limited_tenants() - 1);
    record.Clear();
  }
  return rows.empty();
}

std::vector<std::string> Tenants::with_settings(const Queue& queue, std::size_t most) {
  std::vector<std::string> names;
  if (queue.record.tenant_rows() == 0) return names;
  // A rate for each tenant gives rows to many more.
  Scan scan = tenants_from(queue, {});
  scan.max_rows = 16 * tenant_page;
  for (const Row& row : ledger_.scan(scan)) {
    const auto record = Ledger::read<stored::Tenant>(row);
    if (names.size() < most &&
        (record.paused() || is_limited(record) || record.snoozed_until() > meta_.now())) {
      names.push_back(row.key.name.substr(queue.name.size() + 1));
    }
  }
  return names;
}

void Tenants::set_timer(std::int64_t time, const std::string& what) {
  ledger_.put_bytes(Table::timers, named(tenant_timer + sortable(time) + what), {});
  next_ = std::min(next_, time);
}

void Tenants::wake_again(const Queue& queue, const std::string& tenant) {
  set_timer(meta_.now() + 1, within(queue.name, tenant));
}

// The rate for each tenant has changed, so their next starts are void. The rest is a later timer's.
void Tenants::wake_all(Queue& queue, const std::string& from) {
  const auto rows = ledger_.scan(tenants_from(queue, from));
  std::string tenant;
  for (const Row& row : rows) {
    tenant = row.key.name.substr(queue.name.size() + 1);
    if (get(queue, tenant).rate() == 0) edit(queue, tenant).clear_next_start();
    set_timer(meta_.now(), row.key.name);
  }
  if (!rows.empty()) set_timer(meta_.now(), queue.name + every_tenant + tenant + '\0');
}

std::vector<Tenants::Woken> Tenants::wake() {
  constexpr std::size_t name_at = 1 + sizeof(std::int64_t);
  auto rows = ledger_.scan({Table::timers, named(tenant_timer + sortable(next_)),
                            Key{{tenant_timer + 1}, lowest_number}, tenant_page});
  next_ = rows.empty() ? highest_number : time_in(rows.front().key);
  std::erase_if(rows, [&](const Row& row) { return time_in(row.key) > meta_.now(); });
  ledger_.read_ahead(rows, [](const Row& row) {
    return exactly(Table::tenants, named(row.key.name.substr(name_at)));
  });

  std::vector<Woken> woken;
  for (const Row& row : rows) {
    ledger_.erase(Table::timers, row.key);
    const std::size_t split = row.key.name.find_first_of(std::string{'\0', every_tenant}, name_at);
    Queue* queue = queues_.find(row.key.name.substr(name_at, split - name_at));
    if (queue == nullptr) continue;
    std::string rest = row.key.name.substr(split + 1);
    if (row.key.name[split] == every_tenant) {
      wake_all(*queue, rest);
    } else {
      if (get(*queue, rest).timer() <= meta_.now()) edit(*queue, rest).clear_timer();
      woken.push_back({queue, std::move(rest)});
    }
  }
  return woken;
}

// Forgets what lies in the past, and sets a timer for what does not.
void Tenants::write(const std::string& name, Entry& entry) {
  stored::Tenant& record = entry.record;
  Queue& queue = *std::exchange(entry.edited_in, nullptr);
  const auto now = static_cast<double>(meta_.now());
  if (record.snoozed_until() <= meta_.now()) record.clear_snoozed_until();
  if (record.next_start() + rate_memory_ms <= now) record.clear_next_start();

  double wake = std::max(static_cast<double>(record.snoozed_until()), record.next_start());
  if (wake != 0 && wake <= now) wake += rate_memory_ms;
  const auto time = static_cast<std::int64_t>(std::ceil(wake));
  if (time == 0) {
    record.clear_timer();
  } else if (record.timer() == 0 || time < record.timer()) {
    record.set_timer(time);
    set_timer(time, name);
  }

  if (record.ByteSizeLong() > 0) return ledger_.put(Table::tenants, named(name), record);
  ledger_.erase(Table::tenants, named(name));
  queues_.edit(queue).set_tenant_rows(queue.record.tenant_rows() - 1);
  entry.counted = false;
}

void Tenants::flush() {
  for (const std::string& name : std::exchange(dirty_, {})) write(name, cache_.at(name));
  if (cache_.size() > ledger_.sizes().cached_records) cache_.clear();
}

}  // namespace drainq::producer
