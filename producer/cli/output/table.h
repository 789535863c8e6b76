#pragma once

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cstddef>
#include <iterator>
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
  void add_row(Row row) {
    widths_.resize(std::max(widths_.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths_[i] = std::max(widths_[i], row[i].size());
    rows_.push_back(std::move(row));
  }

  void add(const auto&... cells) { add_row({fmt::to_string(cells)...}); }

  // Appends the rows that were added since the last time.
  void print(std::string& out) {
    for (auto& row : rows_) {
      while (row.size() > 1 && row.back().empty()) row.pop_back();
      for (std::size_t i = 0; i + 1 < row.size(); ++i) {
        fmt::format_to(std::back_inserter(out), "{:<{}}", row[i], widths_[i] + 2);
      }
      out.append(row.back()) += '\n';
    }
    rows_.clear();
  }

 private:
  std::vector<Row> rows_;
  std::vector<std::size_t> widths_;
};

}  // namespace drainq::cli
