#pragma once

#include <spdlog/fmt/fmt.h>

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace drainq::cli {

// Aligned columns. A long table is printed in pieces, and its columns only ever widen.
class Table {
 public:
  using Row = std::vector<std::string>;

  explicit Table(Row header) { add_row(std::move(header)); }

  // Its cells must be printable.
  void add_row(Row row);
  void add(const auto&... cells) { add_row({fmt::to_string(cells)...}); }

  // Appends the rows that were added since the last time.
  void print(std::string& out);

 private:
  std::vector<Row> rows_;
  std::vector<std::size_t> widths_;
};

}  // namespace drainq::cli
