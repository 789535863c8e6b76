#include "producer/store/postgres_scans.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace drainq::producer {
namespace {

// The index ends a scan at a pair's name only, so a range within one name is spelt out.
std::string_view condition_for(const Scan& scan) {
  if (!scan.to) return "(name, number) >= (from_name, from_number)";
  if (scan.to->name == scan.from.name) {
    return "name = from_name AND number BETWEEN from_number AND to_number";
  }
  return "(name, number) >= (from_name, from_number) AND (name, number) <= (to_name, to_number)";
}

// The inner sum ends each scan, and the outer one drops the scans that begin after $8 bytes. Both
// see only rows that were found, and a large value is only fetched if its row is sent.
std::string select_for(Table table, std::string_view condition) {
  return fmt::format(
      "SELECT scan, name, number, size, CASE WHEN with_values = 1 THEN value END FROM ("
      " SELECT *, sum(size * with_values::int) OVER (ROWS UNBOUNDED PRECEDING) AS sent FROM ("
      "  SELECT scan, with_values, max_bytes, found.*,"
      "   sum(size) OVER (PARTITION BY scan ROWS UNBOUNDED PRECEDING) AS total"
      "  FROM unnest($1::bytea[], $2::bigint[], $3::bytea[], $4::bigint[], $5::bigint[],"
      "   $6::bigint[], $7::bigint[]) WITH ORDINALITY"
      "   scans (from_name, from_number, to_name, to_number, max_rows, max_bytes, with_values, "
      "scan),"
      "  LATERAL (SELECT name, number, value, octet_length(value) AS size FROM drainq.{} WHERE {}"
      "   ORDER BY name, number LIMIT max_rows) found"
      " ) summed WHERE total - size < max_bytes"
      ") kept WHERE sent - total * with_values < $8::bigint",
      tables.at(index_of(table)).name, condition);
}

std::string as_limit(std::size_t wanted) {
  return postgres_bigint(
      static_cast<std::int64_t>(std::clamp<std::size_t>(wanted, 1, highest_number)));
}

// The scans that share a statement.
class ScanGroup {
 public:
  void add(std::size_t place, const Scan& scan) {
    places_.push_back(place);
    const Key& to = scan.to ? *scan.to : scan.from;
    from_names_.add(scan.from.name);
    from_numbers_.add(postgres_bigint(scan.from.number));
    to_names_.add(to.name);
    to_numbers_.add(postgres_bigint(to.number));
    max_rows_.add(as_limit(scan.max_rows));
    max_bytes_.add(as_limit(scan.max_bytes));
    with_values_.add(postgres_bigint(scan.keys_only ? 0 : 1));
  }

  void send(PostgresConnection& connection, const std::string& sql, std::size_t max_bytes) const {
    connection.send(
        sql, {from_names_.bytes(), from_numbers_.bytes(), to_names_.bytes(), to_numbers_.bytes(),
              max_rows_.bytes(), max_bytes_.bytes(), with_values_.bytes(), as_limit(max_bytes)});
  }

  // Counting bytes as the server did tells a scan that it dropped from one that found nothing.
  void answer(const PostgresResult& result, std::size_t max_bytes,
              StoreReader::Answers& answers) const {
    std::size_t bytes = 0;
    int row = 0;
    for (std::size_t i = 0; i < places_.size() && bytes < max_bytes; ++i) {
      std::vector<Row>& rows = answers[places_[i]].emplace();
      for (; row < result.rows() && std::cmp_equal(result.number(row, 0), i + 1); ++row) {
        rows.push_back({{std::string{result.bytes(row, 1)}, result.number(row, 2)},
                        std::string{result.bytes(row, 4)},
                        static_cast<std::size_t>(result.number(row, 3))});
        bytes += rows.back().value.size();
      }
    }
  }

 private:
  std::vector<std::size_t> places_;
  PostgresArray from_names_{PostgresArray::Of::bytea};
  PostgresArray from_numbers_{PostgresArray::Of::bigint};
  PostgresArray to_names_{PostgresArray::Of::bytea};
  PostgresArray to_numbers_{PostgresArray::Of::bigint};
  PostgresArray max_rows_{PostgresArray::Of::bigint};
  PostgresArray max_bytes_{PostgresArray::Of::bigint};
  PostgresArray with_values_{PostgresArray::Of::bigint};
};

}  // namespace

StoreReader::Answers scan_postgres(PostgresConnection& connection, std::span<const Scan> scans,
                                   std::size_t max_bytes) {
  if (scans.empty()) return {};
  std::map<std::pair<Table, std::string_view>, ScanGroup> groups;
  for (std::size_t i = 0; i < scans.size(); ++i) {
    groups[{scans[i].table, condition_for(scans[i])}].add(i, scans[i]);
  }
  for (const auto& [kind, group] : groups) {
    group.send(connection, select_for(kind.first, kind.second), max_bytes);
  }
  const std::vector<PostgresResult> results = connection.finish();
  StoreReader::Answers answers(scans.size());
  auto result = results.begin();
  for (const auto& [kind, group] : groups) group.answer(*result++, max_bytes, answers);
  return answers;
}

}  // namespace drainq::producer
