#include "producer/core/jobs/outputs.h"

#include <xxhash.h>

#include "producer/core/ledger/keys.h"

namespace drainq::producer::outputs {
namespace {

std::int64_t shared_row(Ledger& ledger, Job stand_in) {
  return ledger.get<stored::Reference>(Table::outputs, numbered(stand_in.id)).number();
}

// Returns how many share it then.
std::int64_t count_sharers(Ledger& ledger, std::int64_t shared, std::int64_t change) {
  const Key key = numbered(shared + 1);
  auto sharers = ledger.find<stored::Reference>(Table::outputs, key).value_or(stored::Reference{});
  sharers.set_number(sharers.number() + change);
  sharers.number() == 0 ? ledger.erase(Table::outputs, key)
                        : ledger.put(Table::outputs, key, sharers);
  return sharers.number();
}

}  // namespace

void put(Ledger& ledger, Job job, std::string_view output) {
  if (!job.stand_in()) return ledger.put_bytes(Table::outputs, numbered(job.id), output);
  const std::uint64_t hash = XXH3_64bits_withSeed(output.data(), output.size(), job.shown_id());
  stored::Reference shared;
  shared.set_number(-2 * static_cast<std::int64_t>((hash / 4) + 1));
  ledger.put(Table::outputs, numbered(job.id), shared);
  if (count_sharers(ledger, shared.number(), 1) == 1) {
    ledger.put_bytes(Table::outputs, numbered(shared.number()), output);
  }
}

std::string get(Ledger& ledger, Job job) {
  const Key key = job.stand_in() ? numbered(shared_row(ledger, job)) : numbered(job.id);
  const auto rows = ledger.scan(exactly(Table::outputs, key));
  if (rows.empty()) Ledger::missing(Table::outputs);
  return std::string{Ledger::verify(rows[0])};
}

void erase(Ledger& ledger, Job job) {
  const std::size_t large = ledger.sizes().row_bytes;
  if (!job.stand_in()) return ledger.erase(Table::outputs, numbered(job.id), large);
  const std::int64_t shared = shared_row(ledger, job);
  ledger.erase(Table::outputs, numbered(job.id));
  if (count_sharers(ledger, shared, -1) == 0) ledger.erase(Table::outputs, numbered(shared), large);
}

}  // namespace drainq::producer::outputs
