#pragma once

#include <memory>
#include <utility>

#include "producer/core/requests/views.h"
#include "producer/core/upkeep/backups.h"
#include "producer/core/upkeep/retention.h"

namespace drainq::producer {

// All that follows from one opening of the store. When the store fails it is thrown away whole, so
// nothing that was not committed can linger.
struct Engine {
  Engine(std::unique_ptr<Store> opened, const CoreOptions& options, Metrics& metrics,
         Outbox& outbox, Moment now)
      : store(std::move(opened)),
        books(*store, options.journal_bytes, metrics, now),
        lifecycle(books, options.seed),
        sessions(books, lifecycle, outbox, options.consumer_timeout),
        views(books, sessions, metrics),
        retention(books, options.keep),
        backups(*store, options.seed + static_cast<std::uint64_t>(now.uptime.count())) {}

  std::unique_ptr<Store> store;
  Books books;
  Lifecycle lifecycle;
  Sessions sessions;
  Views views;
  Retention retention;
  Backups backups;
};

}  // namespace drainq::producer
