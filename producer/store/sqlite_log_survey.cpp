#include "producer/store/sqlite_log_survey.h"

#include <endian.h>

#include <array>
#include <cstring>
#include <iterator>
#include <string_view>

// The layout is that of https://sqlite.org/fileformat2.html#walformat.
namespace drainq::producer {
namespace {

constexpr std::size_t log_header_bytes = 32;
constexpr std::size_t log_salt_at = 16;
constexpr std::size_t log_sum_at = 24;
constexpr std::size_t frame_header_bytes = 24;
constexpr std::size_t frame_commit_at = 4;
constexpr std::size_t frame_salt_at = 8;
constexpr std::size_t frame_sum_at = 16;
constexpr std::size_t salt_bytes = 8;
constexpr std::uint32_t little_endian_magic = 0x377f0682;
constexpr std::uint32_t big_endian_magic = 0x377f0683;

using LogSum = std::array<std::uint32_t, 2>;

std::uint32_t log_word(std::string_view bytes, std::size_t at, bool big_endian = true) {
  std::uint32_t word = 0;
  std::memcpy(&word, &bytes[at], sizeof word);
  return big_endian ? be32toh(word) : le32toh(word);
}

LogSum stored_sum(std::string_view bytes, std::size_t at) {
  return {log_word(bytes, at), log_word(bytes, at + 4)};
}

LogSum extend_sum(LogSum sum, std::string_view bytes, bool big_endian) {
  for (std::size_t at = 0; at < bytes.size(); at += sizeof sum) {
    sum[0] += log_word(bytes, at, big_endian) + sum[1];
    sum[1] += log_word(bytes, at + 4, big_endian) + sum[0];
  }
  return sum;
}

// The header is synced before any frame is written, so no crash leaves frames behind a bad one.
bool has_frames(const LogReader& read, std::size_t page_bytes) {
  std::string frame(frame_header_bytes + page_bytes, '\0');
  for (std::int64_t at = log_header_bytes; read(at, frame); at += std::ssize(frame)) {
    if (frame.find_first_not_of('\0') != std::string::npos) return true;
  }
  return false;
}

}  // namespace

LogSurvey survey_log(const LogReader& read, std::size_t page_bytes) {
  std::string header(log_header_bytes, '\0');
  if (!read(0, header)) return {};
  const std::uint32_t magic = log_word(header, 0);
  const bool big_endian = magic == big_endian_magic;
  LogSum previous = stored_sum(header, log_sum_at);
  // The checksum alone would pass a header of zeros.
  if ((!big_endian && magic != little_endian_magic) ||
      extend_sum({}, header.substr(0, log_sum_at), big_endian) != previous) {
    return {.damaged = has_frames(read, page_bytes)};
  }

  LogSurvey survey{.committed_bytes = std::ssize(header)};
  bool unbroken = true;
  bool after_commit = false;
  std::string buffer(frame_header_bytes + page_bytes, '\0');
  for (std::int64_t at = std::ssize(header); read(at, buffer); at += std::ssize(buffer)) {
    const std::string_view frame = buffer;
    // Frames with another salt were in the file before the log last started again from its top.
    const bool current =
        frame.substr(frame_salt_at, salt_bytes) == header.substr(log_salt_at, salt_bytes);
    const LogSum sum = stored_sum(frame, frame_sum_at);
    const bool sound =
        current && extend_sum(extend_sum(previous, frame.substr(0, frame_salt_at), big_endian),
                              frame.substr(frame_header_bytes), big_endian) == sum;
    if (sound && after_commit && !unbroken) survey.damaged = true;
    unbroken = unbroken && sound;
    after_commit = sound && log_word(frame, frame_commit_at) != 0;
    if (unbroken && after_commit) survey.committed_bytes = at + std::ssize(buffer);
    previous = sum;
  }
  return survey;
}

}  // namespace drainq::producer
