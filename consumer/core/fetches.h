#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "consumer/core/job.h"
#include "drainq/consumer.pb.h"

namespace drainq::consumer {

// A page of the results that a slot's job is to be given.
struct FetchedPage {
  std::size_t slot = 0;
  wire::FetchedResults page;
};

// The jobs that have a slot, and start once the results of their prerequisites have come. Each
// asks for one page at a time.
class Fetches {
 public:
  void begin(std::size_t slot, const Job& job) {
    wire::FetchResults& first = (fetches_[slot] = {}).next;
    first.set_job(job.id);
    first.set_lease(raw(job.lease));
  }

  // Drops a page that is not the one awaited.
  void receive(wire::FetchedResults&& page) {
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

  void forget(std::size_t slot) { fetches_.erase(slot); }

  // These end with a page that has the job handed back.
  void give_up(std::size_t slot) {
    if (fetches_.erase(slot) == 0) return;
    pages_.push_back({slot, {}});
    pages_.back().page.mutable_give_up()->set_end(wire::Run::HANDED_BACK);
  }

  void give_up_all() {
    while (!fetches_.empty()) give_up(fetches_.begin()->first);
  }

  // What is to be asked now. A new handshake has everything asked `again`.
  std::vector<wire::FetchResults> collect_askings() {
    std::vector<wire::FetchResults> askings;
    for (auto& [slot, fetch] : fetches_) {
      if (!std::exchange(fetch.asked, true)) askings.push_back(fetch.next);
    }
    return askings;
  }

  void ask_again() {
    for (auto& [slot, fetch] : fetches_) fetch.asked = false;
  }

  std::vector<FetchedPage> collect_pages() { return std::exchange(pages_, {}); }

 private:
  struct Fetch {
    wire::FetchResults next;
    bool asked = false;
  };

  std::map<std::size_t, Fetch> fetches_;  // By slot.
  std::vector<FetchedPage> pages_;
};

}  // namespace drainq::consumer
