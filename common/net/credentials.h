#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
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

  std::filesystem::path file;  // Where they were read.
};

// Reads a key file for use as `role`; the producer's also serves as a client's. Throws UsageError.
Credentials load_credentials(const std::filesystem::path& file, Role role);

// After a connection has failed: takes up the keys that their file has now, if those may fare
// better, and returns whether it did. A key of our own is kept until it is `denied`, since the
// producer may not know the new one yet.
bool renew_credentials(std::optional<Credentials>& keys, bool denied);

// Writes producer.key, consumer.key and client.key with mode 0600, creating `folder` if need be.
// Throws UsageError, and writes nothing, if any of them exists.
void generate_credentials(const std::filesystem::path& folder);

// ---- For those that keep such files

bool is_key(const std::string& text);
std::string public_key_of(const std::string& secret_key);
Credentials new_keys(Role role, std::string producer_key);
std::string format_key_file(const Credentials& keys);

// Visits each line, trimmed, however an editor has saved it. Throws UsageError, and adds the line's
// number to any from `visit`.
void read_key_lines(const std::filesystem::path& file,
                    const std::function<void(std::string_view)>& visit);

}  // namespace drainq
