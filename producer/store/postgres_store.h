#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "producer/store/store.h"

namespace drainq::producer {

// Opening makes this producer the active one, or throws StoreTaken. An active producer that is
// frozen or cut off loses the store within `takeover_timeout`. Throws UsageError for a bad `url`.
StoreOpener postgres_opener(const std::string& url, std::chrono::milliseconds takeover_timeout);

// One attempt at the same, which waits for the connection as long as libpq does.
std::unique_ptr<Store> open_postgres(const std::string& url,
                                     std::chrono::milliseconds takeover_timeout);

}  // namespace drainq::producer
