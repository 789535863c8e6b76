#include "tests/simulation/store_audit.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <vector>

#include "producer/core/ledger/keys.h"
#include "producer/core/ledger/names.h"
#include "tests/simulation/world.h"

namespace drainq::simulation {
namespace {

using producer::from_sortable;
using producer::named;

// The number that a key's name has from `at` on.
std::int64_t number_in(const producer::Key& key, std::size_t at) {
  return from_sortable(std::string_view{key.name}.substr(at, sizeof(std::int64_t)));
}

class StoreAudit {
 public:
  explicit StoreAudit(const StoreView& store) : store_(store), mentions_(store.jobs().size()) {}

  void run() {
    count_own_rows();
    count_outputs();
    count_lists();
    count_timers();
    count_names();
    for (const StoredJob& job : store_.jobs()) check_job(job);
    check_queues();
    check_batches();
    check_batch_rows();
    check_groups();
    check_edges();
  }

 private:
  // How often the rows of each kind name one job.
  struct Mentions {
    int histories, checkpoints, new_payloads, outputs, causes;
    int lanes, groups, delays, keeps, expiries;
    int batch_names, idempotency_keys, debounce_keys;
  };

  // The jobs in each place. Those that run are not among the waiting.
  struct Places {
    std::array<std::uint64_t, static_cast<std::size_t>(Place::blocked) + 1> jobs{};
    std::uint64_t all = 0;

    void add(const StoredJob& job) {
      ++all;
      if (job.lease == 0) ++jobs.at(static_cast<std::size_t>(job.place()));
    }
    std::uint64_t operator[](Place place) const { return jobs.at(static_cast<std::size_t>(place)); }
  };

  [[nodiscard]] const StoredJob& job_named(JobId id, Table by) const {
    const StoredJob* job = store_.job(id);
    require(job != nullptr, "a row of {} outlives job {}", producer::tables.at(index_of(by)).name,
            id);
    return *job;
  }
  Mentions& mentions(const StoredJob& job) { return mentions_.at(&job - store_.jobs().data()); }

  void count_own_rows() {
    const auto count = [&](Table table, int Mentions::* rows) {
      for (const auto& [key, row] : store_.rows(table)) {
        ++(mentions(job_named(key.number, table)).*rows);
      }
    };
    count(Table::histories, &Mentions::histories);
    count(Table::checkpoints, &Mentions::checkpoints);
    count(Table::new_payloads, &Mentions::new_payloads);
    for (const auto& [key, row] : store_.rows(Table::causes)) {
      for (const JobId id : row.ids) ++mentions(job_named(id, Table::causes)).causes;
    }
    for (const auto& [key, row] : store_.rows(Table::outcomes)) {
      const auto uses_it = [&, last = static_cast<JobId>(key.number)](JobId id) {
        const StoredJob* job = store_.job(id);
        return job != nullptr && job->final() && job->outcome_key() == last;
      };
      require(std::ranges::any_of(row.ids, uses_it), "row {} of outcomes outlives its jobs",
              key.number);
    }
  }

  void count_outputs() {
    std::map<std::int64_t, std::int64_t> sharers;
    for (const auto& [key, row] : store_.rows(Table::outputs) | std::views::reverse) {
      if (key.number > 0) {
        const StoredJob& job = job_named(key.number, Table::outputs);
        ++mentions(job).outputs;
        if (job.stand_in()) ++sharers[StoreView::reference(row)];
      } else {
        require(key.number % 2 == 0 ? sharers[key.number] > 0
                                    : sharers[key.number - 1] == StoreView::reference(row),
                "a shared output miscounts its stand-ins");
      }
    }
  }

  void count_lists() {
    std::uint64_t paged = 0;
    for (const Table table : {Table::lists, Table::list_pages}) {
      for (const auto& [key, row] : store_.rows(table)) {
        paged += table == Table::lists ? row.as<stored::List>().paged() : -row.ids.size();
        const bool group = key.name.front() == 'g' || key.name.front() == 'b';
        for (const JobId id : row.ids) {
          Mentions& found = mentions(job_named(id, table));
          ++(group ? found.groups : found.lanes);
        }
      }
    }
    require(paged == 0, "the lists miscount what is in their pages");
  }

  void count_timers() {
    for (const auto& [key, row] : store_.rows(Table::timers)) {
      const char kind = key.name.front();
      for (const JobId id : row.ids) {
        const StoredJob& job = job_named(id, Table::timers);
        require(number_in(key, 1) == (kind == 'x' ? job.expiry() : job.state().time),
                "job {} has a timer '{}' for another time than its own", id, kind);
        Mentions& found = mentions(job);
        ++(kind == 'd' ? found.delays : kind == 'k' ? found.keeps : found.expiries);
      }
    }
  }

  void count_names() {
    using Kind = producer::Names::Kind;
    std::int64_t batches = 0;
    for (const auto& [hash, number] : store_.names()) {
      const auto kind = static_cast<Kind>(hash % 16);
      if (kind == Kind::batch && number > 0) {
        const stored::Batch* batch = store_.batch(number);
        require(batch != nullptr && !batch->expired(), "a name outlives batch {}", number);
        ++batches;
        continue;
      }
      Mentions& found = mentions(job_named(std::abs(number), Table::names));
      ++(kind == Kind::batch             ? found.batch_names
         : kind == Kind::idempotency_key ? found.idempotency_keys
                                         : found.debounce_keys);
    }
    for (const auto& [key, row] : store_.rows(Table::batches)) {
      batches -= row.as<stored::Batch>().expired() ? 0 : 1;
    }
    require(batches == 0, "a batch does not have exactly one name");
  }

  void check_job(const StoredJob& job) {
    const producer::JobState& state = job.state();
    const Mentions& found = mentions(job);
    const auto expect = [&](int rows, bool one, std::string_view what) {
      require(rows == (one ? 1 : 0), "job {} has {} {}, and should have {}", job.id, rows, what,
              one ? "one" : "none");
    };
    const auto waits_in = [&](Place place) { return job.lease == 0 && state.place == place; };
    expect(found.histories, state.history, "histories");
    expect(found.checkpoints, state.checkpoint, "checkpoints");
    expect(found.new_payloads, state.replaced, "new payloads");
    expect(found.causes, state.place == Place::failed && !job.stand_in(), "causes");
    expect(found.lanes, waits_in(Place::ready), "places in lanes");
    expect(found.groups, waits_in(Place::grouped), "places in groups");
    expect(found.delays, waits_in(Place::delayed), "timers for a delay");
    expect(found.keeps, job.final() && job.single(), "timers for its purge");
    expect(found.batch_names, job.indexed_single(), "batch names");
    expect(found.idempotency_keys, !job.idempotency_key().empty(), "idempotency keys");
    expect(found.debounce_keys, state.debouncing, "debounce keys");
    require(found.expiries <= 1, "job {} has several timers for its expiry", job.id);
    require(found.outputs == 0 || job.final(), "job {} has an output but has not ended", job.id);
    require(!job.final() || store_.outcome(job) != nullptr, "job {} has no outcome", job.id);
    require(job.single() || store_.find(Table::batch_segments,
                                        producer::in_batch(job.batch(), job.chunk->last())),
            "job {} cannot be found from its batch", job.id);

    if (job.idempotency_key().empty() || !job.shown()) return;
    for (const StoredJob* other = store_.jobs().data(); other != &job; ++other) {
      require(!other->shown() || other->idempotency_key() != job.idempotency_key() ||
                  other->queue() != job.queue() || store_.deleting(other->batch_name(), {}),
              "jobs {} and {} have one idempotency key", other->id, job.id);
    }
  }

  void check_queues() const {
    std::uint64_t counted = 0;
    std::uint64_t tenants = 0;
    std::uint64_t rings = 0;
    for (const auto& [key, row] : store_.rows(Table::queues)) {
      Places real;
      for (const StoredJob& job : store_.jobs()) {
        if (job.shown() && job.queue() == key.name) real.add(job);
      }
      const auto& queue = row.as<stored::Queue>();
      const auto expect = [&, &name = key.name](std::uint64_t told, Place place, const char* what) {
        require(told == real[place], "queue {} counts {} jobs as {}, and has {}", name, told, what,
                real[place]);
      };
      expect(queue.ready() + queue.suspects() + queue.parked(), Place::ready, "ready");
      expect(queue.delayed(), Place::delayed, "delayed");
      expect(queue.grouped(), Place::grouped, "grouped");
      expect(queue.blocked(), Place::blocked, "blocked");
      expect(queue.succeeded(), Place::succeeded, "succeeded");
      expect(queue.failed(), Place::failed, "failed");
      expect(queue.cancelled(), Place::cancelled, "cancelled");
      const auto awaiting = [&, &name = key.name](producer::Awaits what) {
        return std::ranges::count_if(store_.jobs(), [&](const StoredJob& job) {
          return job.shown() && job.queue() == name && job.lease == 0 &&
                 job.place() == Place::delayed && job.state().awaits == what;
        });
      };
      require(std::cmp_equal(queue.awaiting_signals(), awaiting(producer::Awaits::signal)) &&
                  std::cmp_equal(queue.awaiting_children(), awaiting(producer::Awaits::children)),
              "queue {} miscounts its suspended jobs", key.name);
      counted += real.all;
      tenants += queue.tenant_rows();
      rings += queue.ring_lanes();
    }
    const auto uncounted = [&](const StoredJob& job) {
      return job.shown() && job.lease == 0 && !store_.find(Table::queues, named(job.queue()));
    };
    require(std::cmp_equal(counted, std::ranges::count_if(store_.jobs(), &StoredJob::shown)) ||
                std::ranges::none_of(store_.jobs(), uncounted),
            "a job outlives its queue");
    require(tenants == store_.rows(Table::tenants).size(), "the queues miscount their tenants");
    for (const auto& [key, row] : store_.rows(Table::rings)) rings -= key.name[0] == 'r' ? 1 : 0;
    require(rings == 0, "the queues miscount their tenants' lanes");
  }

  // Stand-ins are counted among a batch's jobs, and once more by themselves.
  void check_counts(const stored::Batch& batch) const {
    Places own;
    Places stand_ins;
    for (const StoredJob& job : store_.jobs()) {
      if (job.batch_record == &batch) (job.stand_in() ? stand_ins : own).add(job);
    }
    std::uint64_t jobs = own.all + stand_ins.all;
    const auto expect = [&](Place place, std::uint64_t all, auto count) {
      const std::uint64_t trimmed = (batch.trimmed().*count)();
      const std::uint64_t standing = (batch.final_stand_ins().*count)();
      require(all == own[place] + trimmed + standing && standing >= stand_ins[place] &&
                  (standing == stand_ins[place] || batch.has_trimmed()),
              "batch {} miscounts its jobs that have ended", batch.name());
      jobs += trimmed + standing - stand_ins[place];
    };
    expect(Place::succeeded, batch.succeeded(), &wire::Counts::succeeded);
    expect(Place::failed, batch.failed(), &wire::Counts::failed);
    expect(Place::cancelled, batch.cancelled(), &wire::Counts::cancelled);
    require(batch.jobs() == jobs, "batch {} miscounts its jobs", batch.name());
  }

  void check_batches() const {
    std::size_t kept = 0;
    std::uint64_t log_rows = 0;
    for (const auto& [key, row] : store_.rows(Table::batches)) {
      const auto& batch = row.as<stored::Batch>();
      Places real;
      for (const StoredJob& job : store_.jobs()) {
        if (job.batch_record == &batch) real.add(job);
      }
      const bool ended =
          real.all == real[Place::succeeded] + real[Place::failed] + real[Place::cancelled];
      const bool listed =
          batch.has_kept_since() &&
          store_.find(Table::expiry, named(producer::sortable(batch.kept_since()), -key.number));
      require(ended == listed || (ended && store_.deleting(batch.name(), batch.queue())),
              "batch {} is {}", batch.name(), ended ? "never to be purged" : "to be purged early");
      kept += listed ? 1 : 0;
      log_rows += batch.last_log() - batch.trimmed_log();
      if (batch.expired()) continue;

      check_counts(batch);
      // A lone payload under a made-up name may just have gone to another job.
      const std::uint64_t spared = batch.name().starts_with("b-") ? 1 : 0;
      require(batch.consumed() - batch.jobs() <= spared,
              "batch {} has no job for one of its inputs", batch.name());
    }
    require(kept == store_.rows(Table::expiry).size(), "a row of expiry is for no batch");
    require(log_rows == store_.rows(Table::batch_log).size(), "the batches miscount their logs");
  }

  void check_batch_rows() const {
    for (const auto& [key, row] : store_.rows(Table::batch_segments)) {
      const auto uses_it = [batch = number_in(key, 0), last = key.number](const StoredJob& job) {
        return job.batch() == batch && std::cmp_equal(job.chunk->last(), last);
      };
      require(std::ranges::any_of(store_.jobs(), uses_it),
              "a row of batch_segments outlives its jobs in chunk {}", key.number);
    }
  }

  // A group is held by one job, or is about to be passed on.
  void check_groups() const {
    for (const auto& [key, row] : store_.rows(Table::lists)) {
      const char kind = key.name.front();
      if (kind != 'g' && kind != 'b') continue;
      const std::string_view queue = key.name.c_str() + 1;
      const std::string_view group = std::string_view{key.name}.substr(queue.size() + 2);
      const auto holders = std::ranges::count_if(store_.jobs(), [&](const StoredJob& job) {
        return !job.final() && job.place() != Place::grouped && job.queue() == queue &&
               group == (kind == 'g' ? job.options().group() : job.options().debounce());
      });
      const bool released = store_.find(Table::timers, named('p' + key.name)) != nullptr;
      require(holders == (released ? 0 : 1), "group {} has {} holders", group, holders);
    }
  }

  [[nodiscard]] bool has_ended(std::int64_t node) const {
    if (node < 0) return store_.job(-node) == nullptr || store_.job(-node)->final();
    const stored::Batch* batch = store_.batch(node);
    return batch == nullptr || (!batch->expired() && batch->sealed() && batch->has_kept_since());
  }

  [[nodiscard]] bool is_going(std::int64_t number) const {
    const stored::Batch* batch = store_.batch(number);
    return batch != nullptr && (batch->expired() || store_.deleting(batch->name(), batch->queue()));
  }

  // The graph is put right in steps, so it is looked at only when none is left.
  void check_edges() const {
    const StoreView::Rows& edges = store_.rows(Table::edges);
    if (store_.graph_is_busy()) return;
    std::vector<JobId> pending;
    for (const auto& [key, row] : edges) {
      const char kind = key.name.front();
      // These go with their batch.
      if (kind == 'h' && key.name[1] == 'b' && is_going(number_in(key, 2))) continue;
      const auto gate = static_cast<JobId>(kind == 'w' ? number_in(key, 1) : key.number);
      require(std::ranges::count(store_.jobs(), gate,
                                 [](const StoredJob& job) { return job.part().first; }) > 0,
              "an edge '{}' outlives job {}, which waited", kind, gate);
      if (kind != 'w') {
        const std::int64_t node = number_in(key, 2);
        require(key.name[1] == 'j' ? store_.job(node) != nullptr : store_.batch(node) != nullptr,
                "an edge '{}' outlives what job {} waited for", kind, gate);
      } else if (key.name.back() == '0') {
        require(!has_ended(key.number), "job {} waits for what has ended", gate);
        pending.push_back(gate);
      }
    }
    for (const StoredJob& job : store_.jobs()) {
      if (job.final() || job.lease != 0 || job.place() == Place::grouped) continue;
      const bool awaits = std::ranges::count(pending, job.part().first) > 0;
      require(awaits == (job.place() == Place::blocked), "job {} {}", job.id,
              awaits ? "does not wait for a prerequisite" : "is blocked by nothing");
    }
  }

  const StoreView& store_;
  std::vector<Mentions> mentions_;
};

}  // namespace

void audit_store(const StoreView& store) { StoreAudit{store}.run(); }

std::string_view table_in_use(const StoreView& store) {
  for (const producer::TableInfo& info : producer::tables) {
    // These rightly stay: the ids and the clock; a bounded number of answers, for late resends;
    // and the verdicts on releases, which are of consumers and not of jobs.
    const bool stays =
        info.table == Table::meta || info.table == Table::receipts || info.table == Table::releases;
    if (!stays && !store.rows(info.table).empty()) return info.name;
  }
  return {};
}

}  // namespace drainq::simulation
