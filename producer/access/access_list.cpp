#include "producer/access/access_list.h"

#include <sodium.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <set>
#include <sstream>
#include <system_error>

#include "common/net/credentials.h"
#include "common/text/text.h"
#include "drainq/error.h"

namespace drainq::producer {
namespace {

constexpr std::array<std::string_view, 3> grant_kinds{"key", "token", "producer"};
constexpr std::size_t digest_length = 2 * std::size_t{crypto_hash_sha256_BYTES};

// No message may quote the line, which may hold a secret.
Grant parse_grant(std::string_view line) {
  std::istringstream stream{std::string{line}};
  const std::vector<std::string> words{std::istream_iterator<std::string>{stream}, {}};
  const auto* kind =
      words.size() == 5 ? std::ranges::find(grant_kinds, words[0]) : grant_kinds.end();
  if (kind == grant_kinds.end()) {
    throw UsageError{
        "expected KIND NAME ROLE QUEUES VALUE, where KIND is key, token or producer, and QUEUES "
        "has no spaces"};
  }
  Grant grant{.kind = static_cast<Grant::Kind>(kind - grant_kinds.begin()),
              .name = words[1],
              .rights = parse_rights(words[2], words[3]),
              .value = words[4]};
  if (!is_valid_name(grant.name)) {
    throw UsageError{"a name has only letters, digits, '.', '_' and '-'"};
  }
  if (grant.kind != Grant::Kind::token) {
    if (!is_key(grant.value)) throw UsageError{"a key must be 40 characters of Z85"};
  } else if (grant.value.size() != digest_length ||
             grant.value.find_first_not_of("0123456789abcdef") != std::string::npos) {
    throw UsageError{"a token's value must be its SHA-256, in lower-case hex"};
  } else if (grant.rights.role == Rights::Role::consumer) {
    throw UsageError{"consumers do not use HTTP, so a token cannot have their role"};
  }
  return grant;
}

}  // namespace

Rights parse_rights(std::string_view role, std::string_view queues) {
  const auto* named = std::ranges::find(Rights::role_names, role);
  if (named == Rights::role_names.end()) {
    throw UsageError{"a role is reader, submitter, client or consumer"};
  }
  Rights rights{.role = static_cast<Rights::Role>(named - Rights::role_names.begin())};
  for (const std::string_view piece : split(queues, ",")) {
    std::string pattern{trim(piece)};
    rights.queues.push_back(pattern);
    std::ranges::replace(pattern, '*', '_');
    if (!is_valid_name(pattern)) {
      throw UsageError{
          "queues are patterns between commas, each a queue's name in which * stands for any run "
          "of characters"};
    }
  }
  if (std::ranges::count(rights.queues, "*") > 0) rights.queues.clear();
  return rights;
}

std::string token_digest(std::string_view token) {
  std::array<unsigned char, crypto_hash_sha256_BYTES> hash{};
  crypto_hash_sha256(hash.data(), reinterpret_cast<const unsigned char*>(token.data()),
                     token.size());
  std::array<char, digest_length + 1> hex{};
  return sodium_bin2hex(hex.data(), hex.size(), hash.data(), hash.size());
}

AccessList::AccessList()
    : lines_{{"# Who may use a drainq producer, which rereads this on SIGHUP. Keep it secret."},
             {"# KIND NAME ROLE QUEUES VALUE"}} {}

AccessList::AccessList(const std::filesystem::path& file) {
  std::set<std::string> names;
  std::set<std::string> values;
  with_prefix("cannot use the access list " + printable(file.string()), [&] {
    read_key_lines(file, [&](std::string_view line) {
      lines_.push_back({std::string{line}});
      if (line.empty() || line.starts_with('#')) return;
      const Grant& grant = lines_.back().grant = parse_grant(line);
      if (!names.insert(grant.name).second) throw UsageError{"an earlier line has this name"};
      if (!values.insert(grant.value).second) throw UsageError{"an earlier line has this value"};
    });
  });
}

AccessList AccessList::if_present(const std::filesystem::path& file) {
  std::error_code unreadable;
  return status(file, unreadable).type() == std::filesystem::file_type::not_found
             ? AccessList{}
             : AccessList{file};
}

std::vector<Grant> AccessList::grants() const {
  std::vector<Grant> all;
  for (const Line& line : lines_) {
    if (!line.grant.name.empty()) all.push_back(line.grant);
  }
  return all;
}

const Grant* AccessList::find(std::string_view name) const {
  const auto found =
      std::ranges::find_if(lines_, [&](const Line& line) { return line.grant.name == name; });
  return found == lines_.end() ? nullptr : &found->grant;
}

void AccessList::add(const Grant& grant) {
  const std::string queues = fmt::to_string(fmt::join(grant.rights.queues, ","));
  lines_.push_back(
      {fmt::format("{} {} {} {} {}", grant_kinds.at(static_cast<std::size_t>(grant.kind)),
                   grant.name, grant.rights.role_name(), queues.empty() ? "*" : queues,
                   grant.value),
       grant});
}

void AccessList::remove(std::string_view name) {
  std::erase_if(lines_, [&](const Line& line) { return line.grant.name == name; });
}

std::string AccessList::text() const {
  std::string all;
  for (const Line& line : lines_) all.append(line.text) += '\n';
  return all;
}

}  // namespace drainq::producer
