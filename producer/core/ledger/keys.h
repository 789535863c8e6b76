#pragma once

#include <xxhash.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "producer/store/store.h"

// How the keys that records.proto describes are spelled.
namespace drainq::producer {

inline Key numbered(std::uint64_t number) { return {{}, static_cast<std::int64_t>(number)}; }

inline Key named(std::string name, std::uint64_t number = 0) {
  return {std::move(name), static_cast<std::int64_t>(number)};
}

// For tables that are read newest first.
inline Key descending(std::uint64_t number) { return {{}, -static_cast<std::int64_t>(number)}; }

inline constexpr std::uint64_t sign_bit = std::uint64_t{1} << 63U;

// Eight bytes that sort as the numbers do.
inline std::string sortable(std::int64_t number) {
  std::uint64_t bits = static_cast<std::uint64_t>(number) ^ sign_bit;
  std::string name(sizeof bits, '\0');
  for (auto byte = name.rbegin(); byte != name.rend(); ++byte, bits >>= 8U) {
    *byte = static_cast<char>(bits);
  }
  return name;
}

inline std::int64_t from_sortable(std::string_view name) {
  std::uint64_t bits = 0;
  for (const char byte : name) bits = (bits << 8U) | static_cast<unsigned char>(byte);
  return static_cast<std::int64_t>(bits ^ sign_bit);
}

// For a name of one letter, a sortable time and perhaps more.
inline std::int64_t time_in(const Key& key) {
  return from_sortable(std::string_view{key.name}.substr(1, sizeof(std::int64_t)));
}

// For the table of names. It sorts as the hashes do.
inline std::string name_of_hash(std::uint64_t hash) {
  return sortable(static_cast<std::int64_t>(hash ^ sign_bit));
}

inline std::uint64_t hash_in(const Key& key) {
  return static_cast<std::uint64_t>(from_sortable(key.name)) ^ sign_bit;
}

inline std::uint64_t hash_of(std::string_view bytes, std::uint64_t seed = 0) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

inline Key in_batch(std::int64_t batch, std::uint64_t number) {
  return named(sortable(batch), number);
}

// Queue names have no NUL, so everything within one queue sorts together.
inline std::string within(std::string_view queue, std::string_view rest) {
  return std::string{queue}.append(1, '\0').append(rest);
}

}  // namespace drainq::producer
