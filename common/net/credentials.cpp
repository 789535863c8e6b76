#include "common/net/credentials.h"

#include <fcntl.h>
#include <spdlog/fmt/fmt.h>
#include <unistd.h>
#include <zmq.h>

#include <algorithm>
#include <array>
#include <map>
#include <string_view>
#include <system_error>
#include <utility>

#include "common/limits.h"
#include "common/os/descriptor.h"
#include "common/os/files.h"
#include "common/text/text.h"
#include "drainq/error.h"

namespace drainq {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t z85_key_length = 40;
constexpr std::size_t key_file_bytes = limits::mib;
constexpr std::array<std::string_view, 3> role_names{"producer", "consumer", "client"};

std::string_view name_of(Role role) { return role_names.at(static_cast<std::size_t>(role)); }

using KeyFileFields = std::map<std::string_view, std::vector<std::string>>;

// No error quotes the file: any part of it may be a secret.
void read_key_line(std::string_view line, KeyFileFields& fields) {
  const auto equals = line.find('=');
  const auto field = fields.find(trim(line.substr(0, equals)));
  if (equals == std::string_view::npos || field == fields.end()) {
    throw UsageError(
        "expected NAME = VALUE, where NAME is role, public_key, secret_key, producer_key, "
        "admit_consumer or admit_client");
  }
  auto& [name, values] = *field;
  if (!values.empty() && !name.starts_with("admit_")) {
    throw UsageError(fmt::format("{} is given twice", name));
  }
  const auto& value = values.emplace_back(trim(line.substr(equals + 1)));
  if (name == "role") {
    if (std::ranges::count(role_names, value) == 0) {
      throw UsageError("role must be producer, consumer or client");
    }
  } else if (!is_key(value)) {
    throw UsageError(fmt::format("{} must be {} characters of Z85", name, z85_key_length));
  }
}

Credentials parse_key_file(const fs::path& file) {
  KeyFileFields fields{{"role", {}},         {"public_key", {}},     {"secret_key", {}},
                       {"producer_key", {}}, {"admit_consumer", {}}, {"admit_client", {}}};
  read_key_lines(file, [&](std::string_view line) {
    if (!line.empty() && !line.starts_with('#')) read_key_line(line, fields);
  });

  const auto required = [&fields](std::string_view name) {
    if (fields[name].empty()) throw UsageError(fmt::format("it has no {} line", name));
    return fields[name].front();
  };
  Credentials keys{
      .role =
          static_cast<Role>(std::ranges::find(role_names, required("role")) - role_names.begin()),
      .public_key = required("public_key"),
      .secret_key = required("secret_key"),
      .consumer_keys = fields["admit_consumer"],
      .client_keys = fields["admit_client"],
      .file = absolute(file),
  };
  keys.producer_key = keys.role == Role::producer ? keys.public_key : required("producer_key");
  if (keys.public_key != public_key_of(keys.secret_key)) {
    throw UsageError("its public_key and secret_key are not a pair");
  }
  if (keys.role != Role::producer && !(keys.consumer_keys.empty() && keys.client_keys.empty())) {
    throw UsageError("admit_consumer and admit_client belong in the producer's file");
  }
  return keys;
}

}  // namespace

bool is_key(const std::string& text) {
  std::array<std::uint8_t, 32> bytes{};
  return text.size() == z85_key_length &&
         std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; }) &&
         zmq_z85_decode(bytes.data(), text.c_str()) != nullptr;
}

std::string public_key_of(const std::string& secret_key) {
  std::array<char, z85_key_length + 1> key{};
  if (zmq_curve_public(key.data(), secret_key.c_str()) != 0) throw_errno("deriving a public key");
  return key.data();
}

std::string format_key_file(const Credentials& keys) {
  auto text = fmt::format(
      "# A drainq {0}'s credentials. Keep this file secret.\n"
      "role = {0}\npublic_key = {1}\nsecret_key = {2}\n",
      name_of(keys.role), keys.public_key, keys.secret_key);
  if (keys.role != Role::producer) return text + "producer_key = " + keys.producer_key + "\n";
  text += "\n# The public keys that may connect, one a line.\n";
  for (const auto& key : keys.consumer_keys) text += "admit_consumer = " + key + "\n";
  for (const auto& key : keys.client_keys) text += "admit_client = " + key + "\n";
  return text;
}

Credentials new_keys(Role role, std::string producer_key) {
  std::array<char, z85_key_length + 1> public_key{};
  std::array<char, z85_key_length + 1> secret_key{};
  if (zmq_curve_keypair(public_key.data(), secret_key.data()) != 0) throw_errno("making a key");
  return {role, public_key.data(), secret_key.data(), std::move(producer_key)};
}

void read_key_lines(const fs::path& file, const std::function<void(std::string_view)>& visit) {
  const std::string whole = read_file(file, key_file_bytes + 1);
  if (whole.size() > key_file_bytes) throw UsageError("it is too large for a key file");
  if (whole.find('\0') != std::string::npos) {
    throw UsageError("it has NUL bytes; if it was saved as UTF-16, save it as UTF-8");
  }
  std::string_view text = without_byte_order_mark(whole);
  for (int number = 1; !text.empty(); ++number) {
    const auto end = std::min(text.find_first_of("\r\n"), text.size());
    const auto line = trim(text.substr(0, end));
    text.remove_prefix(std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size()));
    with_prefix(fmt::format("line {}", number), [&] { visit(line); });
  }
}

Credentials load_credentials(const fs::path& file, Role role) {
  try {
    auto keys = parse_key_file(file);
    if (keys.role == role || (keys.role == Role::producer && role == Role::client)) return keys;
    throw UsageError(fmt::format("it holds a {}'s key, and this needs a {}'s", name_of(keys.role),
                                 name_of(role)));
  } catch (const UsageError& error) {
    throw UsageError(
        fmt::format("cannot use the credentials in {}: {}. Give the {}.key that "
                    "`drainq keygen` wrote",
                    printable(file.string()), error.what(), name_of(role)));
  }
}

bool renew_credentials(std::optional<Credentials>& keys, bool denied) {
  // A pipe was emptied by the first reading, and might block a second.
  if (std::error_code gone; !keys || !is_regular_file(keys->file, gone)) return false;
  try {
    Credentials now = load_credentials(keys->file, keys->role);
    if (now.producer_key == keys->producer_key && (!denied || now.public_key == keys->public_key)) {
      return false;
    }
    keys = std::move(now);
    return true;
  } catch (const UsageError&) {
    return false;  // It may be half written. The caller tells why the connection failed.
  }
}

void generate_credentials(const fs::path& folder) {
  auto producer = new_keys(Role::producer, {});
  const auto consumer = new_keys(Role::consumer, producer.public_key);
  const auto client = new_keys(Role::client, producer.public_key);
  producer.consumer_keys = {consumer.public_key};
  producer.client_keys = {client.public_key};

  std::vector<fs::path> written;
  try {
    fs::create_directories(folder);
    for (const auto& keys : {producer, consumer, client}) {
      const auto file = folder / fmt::format("{}.key", name_of(keys.role));
      const Descriptor out{::open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
      if (!out) throw_errno(file.string());
      written.push_back(file);
      write_all(out.get(), format_key_file(keys));
      if (::fsync(out.get()) != 0) throw_errno(file.string());
    }
  } catch (const std::system_error& error) {
    std::error_code ignored;
    for (const auto& file : written) fs::remove(file, ignored);
    throw UsageError(fmt::format(
        "cannot write keys to {}: {}", printable(folder.string()),
        error.code() == std::errc::file_exists
            ? "it already holds keys, which are never overwritten. Choose another folder"
            : error.code().message()));
  }
}

}  // namespace drainq
