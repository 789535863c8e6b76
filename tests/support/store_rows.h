#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <utility>

#include "producer/store/store.h"
#include "tests/support/eventually.h"

// Short ways to put rows into a store and to look at them.
namespace drainq::test {

inline producer::Changes one_row(std::int64_t number, std::string value) {
  producer::Changes changes;
  changes.at(index_of(producer::Table::payloads))[{{}, number}] = std::move(value);
  return changes;
}

// As the changes that would make an empty store the same.
inline producer::Changes all_rows(producer::StoreReader& store) {
  constexpr auto all = std::numeric_limits<std::size_t>::max();
  producer::Changes rows;
  for (const producer::TableInfo& table : producer::tables) {
    for (auto& row : store.scan({.table = table.table, .max_rows = all, .max_bytes = all})) {
      rows.at(index_of(table.table))[row.key] = std::move(row.value);
    }
  }
  return rows;
}

// Tries again after a StoreError, as the producer does.
inline std::unique_ptr<producer::Store> open_when_possible(const producer::StoreOpener& open) {
  std::unique_ptr<producer::Store> store;
  const bool opened = eventually([&] {
    try {
      store = open();
      return true;
    } catch (const producer::StoreError&) {
      return false;
    }
  });
  return opened ? std::move(store) : open();
}

// The message of the `Expected` that `action` throws, or nothing if it throws none.
template <class Expected, class Action>
std::string message_of(const Action& action) {
  try {
    action();
  } catch (const Expected& error) {
    return error.what();
  }
  return {};
}

}  // namespace drainq::test
