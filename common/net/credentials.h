#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace drainq {

enum class Role : std::uint8_t { producer, consumer, client };

// One key file. Keys are CURVE keys in Z85.
struct Credentials {
  Role role = Role::client;
  std::string public_key;
  std::string secret_key;
  std::string producer_key;  // The producer's public key.

  // Only in the producer's file: the public keys that it admits.
  std::vector<std::string> consumer_keys;
  std::vector<std::string> client_keys;
};

// Reads a key file for use as `role`; the producer's also serves as a client's. Throws UsageError.
Credentials load_credentials(const std::filesystem::path& file, Role role);

// Writes producer.key, consumer.key and client.key with mode 0600, creating `folder` if need be.
// Throws UsageError, and writes nothing, if any of them exists.
void generate_credentials(const std::filesystem::path& folder);

}  // namespace drainq
