#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "producer/core/principal.h"

namespace drainq::producer {

// Empty paths are files that the producer was not given.
struct KeyFiles {
  std::filesystem::path credentials;
  std::filesystem::path access_list;  // By default the one beside `credentials`, if it is there.
  std::filesystem::path http_token;
};

// What the files said at one reading.
struct Keys {
  using Senders = std::map<std::string, Sender, std::less<>>;

  std::vector<std::string> secret_keys;  // The producer's, the present one first.
  Senders by_public_key;
  Senders by_token_digest;
  bool needs_token = false;
};

// Everyone whom the producer admits. Any thread may ask; one reloads.
class Keyring {
 public:
  explicit Keyring(KeyFiles files = {});  // Throws UsageError.

  // Marks those as revoked that are gone or have other rights, and logs what has changed. Faulty
  // files change nothing.
  void reload();

  [[nodiscard]] std::shared_ptr<const Keys> keys() const;

 private:
  KeyFiles files_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Keys> keys_;
};

}  // namespace drainq::producer
