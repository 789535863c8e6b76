#include "producer/cli/output/table.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <iterator>

namespace drainq::cli {

void Table::add_row(Row row) {
  widths_.resize(std::max(widths_.size(), row.size()));
  for (std::size_t i = 0; i < row.size(); ++i) widths_[i] = std::max(widths_[i], row[i].size());
  rows_.push_back(std::move(row));
}

void Table::print(std::string& out) {
  for (auto& row : rows_) {
    while (row.size() > 1 && row.back().empty()) row.pop_back();
    for (std::size_t i = 0; i + 1 < row.size(); ++i) {
      fmt::format_to(std::back_inserter(out), "{:<{}}", row[i], widths_[i] + 2);
    }
    out.append(row.back()) += '\n';
  }
  rows_.clear();
}

}  // namespace drainq::cli
