#pragma once

#include <algorithm>
#include <functional>
#include <iterator>
#include <ranges>
#include <type_traits>
#include <vector>

namespace drainq {

// What `make` gives for each of the items.
template <class Items, class Make>
auto mapped(Items&& items, const Make& make) {
  std::vector<std::decay_t<decltype(std::invoke(make, *std::ranges::begin(items)))>> made;
  if constexpr (std::ranges::sized_range<Items>) made.reserve(std::ranges::size(items));
  for (auto&& item : items) made.push_back(std::invoke(make, item));
  return made;
}

// Copies of the items that `passes` is true of.
template <class Items, class Passes>
auto filtered(Items&& items, const Passes& passes) {
  std::vector<std::ranges::range_value_t<Items>> kept;
  std::ranges::copy_if(items, std::back_inserter(kept), std::cref(passes));
  return kept;
}

template <class Item>
void sort_unique(std::vector<Item>& items) {
  std::ranges::sort(items);
  items.erase(std::ranges::unique(items).begin(), items.end());
}

}  // namespace drainq
