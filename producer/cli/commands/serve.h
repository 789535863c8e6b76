#pragma once

#include <chrono>
#include <string>

#include "common/limits.h"
#include "common/net/address.h"

namespace drainq::cli {

// Empty strings are options that were not given.
struct ServeOptions {
  std::string data = "drainq-data";
  std::string store;
  std::string listen{default_address};
  std::string credentials;
  std::string access;
  std::string allow_users;
  bool insecure = false;
  std::string http;
  std::string http_token_file;
  std::chrono::milliseconds consumer_timeout = limits::default_consumer_timeout;
  std::chrono::milliseconds keep = std::chrono::days{7};
  bool no_quarantine = false;
};

// `drainq serve`. Returns the exit code, or throws an Error.
int serve(const ServeOptions& options);

}  // namespace drainq::cli
