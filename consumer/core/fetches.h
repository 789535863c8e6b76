#pragma once

#include <cstddef>
#include <map>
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
  void begin(std::size_t slot, const Job& job);

  // Drops a page that is not the one awaited.
  void receive(wire::FetchedResults&& page);

  void forget(std::size_t slot) { fetches_.erase(slot); }

  // These end with a page that has the job handed back.
  void give_up(std::size_t slot);
  void give_up_all();

  // What is to be asked now. A new handshake has everything asked `again`.
  std::vector<wire::FetchResults> collect_askings();
  void ask_again();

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
