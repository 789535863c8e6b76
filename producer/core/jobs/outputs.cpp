#include "producer/core/jobs/outputs.h"

#include <algorithm>

#include "producer/core/ledger/keys.h"

namespace drainq::producer::outputs {
namespace {

std::int64_t shared_row(Ledger& ledger, Job stand_in) {
  return ledger.get<stored::Reference>(Table::outputs, numbered(stand_in.id)).number();
}

std::int64_t row_to_share(Job stand_in, std::string_view output) {
  const auto hash = hash_of(output, stand_in.shown_id());
  return -2 * static_cast<std::int64_t>((hash / 4) + 1);
}

Key count_key(std::int64_t shared) { return numbered(shared + 1); }

// Reads the references of the stand-ins in one wave, and returns the rows that they name.
std::vector<std::int64_t> shared_rows(Ledger& ledger, std::span<const Job> jobs) {
  const std::vector<Job> sharing = filtered(jobs, is_shared);
  ledger.read_ahead(sharing, [](Job job) { return exactly(Table::outputs, numbered(job.id)); });
  return mapped(sharing, [&](Job job) { return shared_row(ledger, job); });
}

// Returns how many share it then.
std::int64_t count_sharers(Ledger& ledger, std::int64_t shared, std::int64_t change) {
  const Key key = count_key(shared);
  const auto before = ledger.find<stored::Reference>(Table::outputs, key);
  const std::int64_t sharers = (before ? before->number() : 0) + change;
  sharers == 0 ? ledger.erase(Table::outputs, key)
               : ledger.put_number(Table::outputs, key, sharers);
  return sharers;
}

}  // namespace

void put(Ledger& ledger, Job job, std::string_view output) {
  if (!job.stand_in()) return ledger.put_bytes(Table::outputs, numbered(job.id), output);
  const std::int64_t shared = row_to_share(job, output);
  ledger.put_number(Table::outputs, numbered(job.id), shared);
  if (count_sharers(ledger, shared, 1) == 1)
    ledger.put_bytes(Table::outputs, numbered(shared), output);
}

std::string get(Ledger& ledger, Job job) {
  const Key key = job.stand_in() ? numbered(shared_row(ledger, job)) : numbered(job.id);
  return std::string{Ledger::verify(ledger.require(Table::outputs, key))};
}

void erase(Ledger& ledger, Job job) {
  const std::size_t large = ledger.sizes().row_bytes;
  if (!job.stand_in()) return ledger.erase(Table::outputs, numbered(job.id), large);
  const std::int64_t shared = shared_row(ledger, job);
  ledger.erase(Table::outputs, numbered(job.id));
  if (count_sharers(ledger, shared, -1) == 0) ledger.erase(Table::outputs, numbered(shared), large);
}

void read_ahead_put(Job job, std::string_view output, std::vector<Scan>& scans) {
  if (!job.stand_in()) return;
  scans.push_back(exactly(Table::outputs, count_key(row_to_share(job, output))));
}

void read_ahead_get(Ledger& ledger, std::span<const Job> jobs, std::vector<Scan>& scans) {
  for (const Job job : jobs) {
    if (job.state().large_output && !job.stand_in()) {
      scans.push_back(exactly(Table::outputs, numbered(job.id)));
    }
  }
  // A page of results has room for no more, and a wave that is too large leaves out rows at random.
  constexpr std::size_t most = 32;
  std::vector<std::int64_t> rows = shared_rows(ledger, jobs);
  rows.resize(std::min(rows.size(), most));
  for (const auto shared : rows) scans.push_back(exactly(Table::outputs, numbered(shared)));
}

void read_ahead_erase(Ledger& ledger, std::span<const Job> jobs) {
  if (!ledger.remote()) return;
  ledger.read_ahead(shared_rows(ledger, jobs),
                    [](std::int64_t shared) { return exactly(Table::outputs, count_key(shared)); });
}

}  // namespace drainq::producer::outputs
