#include "consumer/core/fetches.h"

#include <algorithm>
#include <string>

namespace drainq::consumer {

void Fetches::begin(std::size_t slot, const Job& job) {
  wire::FetchResults& first = (fetches_[slot] = {}).next;
  first.set_job(job.id);
  first.set_lease(raw(job.lease));
}

void Fetches::receive(wire::FetchedResults&& page) {
  const std::string asked = page.asked().SerializeAsString();
  const auto found = std::ranges::find_if(fetches_, [&](const auto& entry) {
    const wire::FetchResults& next = entry.second.next;
    return next.job() == page.asked().job() && next.SerializeAsString() == asked;
  });
  if (found == fetches_.end()) return;
  const std::size_t slot = found->first;
  if (page.has_next()) {
    found->second = {page.next()};
  } else {
    fetches_.erase(found);
  }
  pages_.push_back({slot, std::move(page)});
}

void Fetches::give_up(std::size_t slot) {
  if (fetches_.erase(slot) == 0) return;
  pages_.push_back({slot, {}});
  pages_.back().page.mutable_give_up()->set_end(wire::Run::HANDED_BACK);
}

void Fetches::give_up_all() {
  while (!fetches_.empty()) give_up(fetches_.begin()->first);
}

std::vector<wire::FetchResults> Fetches::collect_askings() {
  std::vector<wire::FetchResults> askings;
  for (auto& [slot, fetch] : fetches_) {
    if (!std::exchange(fetch.asked, true)) askings.push_back(fetch.next);
  }
  return askings;
}

void Fetches::ask_again() {
  for (auto& [slot, fetch] : fetches_) fetch.asked = false;
}

}  // namespace drainq::consumer
