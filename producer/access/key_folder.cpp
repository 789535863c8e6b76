#include "producer/access/key_folder.h"

#include <fcntl.h>
#include <sodium.h>
#include <spdlog/fmt/fmt.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <system_error>
#include <tuple>
#include <utility>

#include "common/os/files.h"
#include "common/text/text.h"
#include "drainq/error.h"

namespace drainq::producer {
namespace {

namespace fs = std::filesystem;

// The two that producer.key itself admits.
bool is_first_key(const std::string& name) { return name == "consumer" || name == "client"; }

std::vector<std::string>& admitted(Credentials& producer, const std::string& name) {
  return name == "consumer" ? producer.consumer_keys : producer.client_keys;
}

// A key file says only which of the producer's sockets it is for.
Role file_role(const Rights& rights) {
  return rights.role == Rights::Role::consumer ? Role::consumer : Role::client;
}

Rights rights_of_first_key(const std::string& name) { return parse_rights(name, "*"); }

std::string file_of(const Grant& grant) {
  return grant.name + (grant.kind == Grant::Kind::token ? ".token" : ".key");
}

std::string new_token() {
  if (sodium_init() < 0) throw Error{"cannot initialise libsodium"};
  std::array<unsigned char, 32> bytes{};
  randombytes_buf(bytes.data(), bytes.size());
  std::array<char, (2 * bytes.size()) + 1> hex{};
  return sodium_bin2hex(hex.data(), hex.size(), bytes.data(), bytes.size());
}

}  // namespace

KeyFolder::KeyFolder(fs::path folder)
    : folder_(std::move(folder)),
      lock_(::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  if (!lock_ || ::flock(lock_.get(), LOCK_EX) != 0) {
    throw UsageError{fmt::format("cannot use the folder {0}: {1}. `drainq keygen {0}` makes it",
                                 printable(folder_.string()),
                                 std::generic_category().message(errno))};
  }
  list_ = AccessList::if_present(folder_ / access_list_name);
}

void KeyFolder::add(Grant::Kind kind, const std::string& name, const Rights& rights) {
  check_name("key", name);
  if (is_first_key(name) || name == "producer" || name == "http" || name.ends_with(".old")) {
    throw UsageError{
        "the names producer, consumer, client and http are taken, as is any that ends in .old"};
  }
  check_name("replaced key", name + ".old");
  if (kind == Grant::Kind::token && rights.role == Rights::Role::consumer) {
    throw UsageError{"consumers do not use HTTP: leave out --token"};
  }
  const Grant grant{kind, name, rights};
  if (list_.find(name) != nullptr) {
    throw UsageError{fmt::format(
        "'{}' exists already: choose another name, or use --replace or --revoke", name)};
  }
  if (exists(folder_ / file_of(grant))) {
    throw UsageError{fmt::format("the file {} is in the way, and is never overwritten",
                                 printable((folder_ / file_of(grant)).string()))};
  }
  issue(grant);
}

void KeyFolder::revoke(const std::string& name) {
  if (name == "producer") {
    throw UsageError{"the producer needs a key: --replace it, and then revoke producer.old"};
  }
  if (is_first_key(name)) {
    Credentials producer = producer_keys();
    admitted(producer, name).clear();
    return write("producer.key", format_key_file(producer));
  }
  const Grant grant = require(name);
  list_.remove(name);
  write_list();
  std::error_code ignored;  // It is of no use to anyone now.
  fs::remove(folder_ / file_of(grant), ignored);
}

void KeyFolder::replace(const std::string& name) {
  if (name.ends_with(".old")) throw UsageError{"a key that was replaced can only be revoked"};
  if (list_.find(name + ".old") != nullptr) {
    throw UsageError{fmt::format(
        "the last replacement of '{0}' is not finished: once nothing uses {0}.old, --revoke it",
        printable(name))};
  }
  if (name == "producer") return replace_producer_key();
  if (is_first_key(name)) return replace_first_key(name);
  const Grant grant = require(name);
  list_.remove(name);
  list_.add({grant.kind, name + ".old", grant.rights, grant.value});
  issue(grant);
}

bool KeyFolder::has_tokens() const {
  return std::ranges::count(list_.grants(), Grant::Kind::token, &Grant::kind) > 0;
}

Credentials KeyFolder::producer_keys() const {
  return load_credentials(folder_ / "producer.key", Role::producer);
}

Grant KeyFolder::require(const std::string& name) const {
  if (const Grant* grant = list_.find(name)) return *grant;
  throw UsageError{fmt::format("{} has no key or token named '{}'",
                               printable((folder_ / access_list_name).string()), printable(name))};
}

// Gives `grant` a new value, and writes it down for both sides.
void KeyFolder::issue(Grant grant) {
  std::string secret;
  if (grant.kind == Grant::Kind::token) {
    // No line end: a Kubernetes Secret would carry it into variables and headers.
    secret = new_token();
    grant.value = token_digest(secret);
  } else {
    const Credentials keys = new_keys(file_role(grant.rights), producer_keys().public_key);
    grant.value = keys.public_key;
    secret = format_key_file(keys);
  }
  list_.add(grant);
  write_list();
  write(file_of(grant), secret);
}

void KeyFolder::replace_first_key(const std::string& name) {
  const Rights rights = rights_of_first_key(name);
  Credentials producer = producer_keys();
  std::vector<std::string>& known = admitted(producer, name);
  if (known.size() > 1) {
    throw UsageError{
        fmt::format("producer.key has several admit_{0} lines: --add a key for each holder, and "
                    "then --revoke {0}",
                    name)};
  }
  const auto grants = list_.grants();
  if (!known.empty() && std::ranges::count(grants, known[0], &Grant::value) == 0) {
    list_.add({Grant::Kind::key, name + ".old", rights, known[0]});
    write_list();
  }
  const Credentials keys = new_keys(file_role(rights), producer.public_key);
  known = {keys.public_key};
  write("producer.key", format_key_file(producer));
  write(name + ".key", format_key_file(keys));
}

void KeyFolder::replace_producer_key() {
  std::vector<Grant> grants = list_.grants();
  for (const char* name : {"consumer", "client"}) {
    grants.push_back({Grant::Kind::key, name, rights_of_first_key(name)});
  }
  std::vector<std::pair<std::string, Credentials>> holders;
  for (const Grant& grant : grants) {
    const std::string file = file_of(grant);
    if (grant.kind != Grant::Kind::key || !exists(folder_ / file)) continue;
    holders.emplace_back(file, load_credentials(folder_ / file, file_role(grant.rights)));
  }

  Credentials producer = producer_keys();
  list_.add(
      {Grant::Kind::producer, "producer.old", rights_of_first_key("client"), producer.secret_key});
  write_list();
  const Credentials fresh = new_keys(Role::producer, {});
  producer.public_key = fresh.public_key;
  producer.secret_key = fresh.secret_key;
  write("producer.key", format_key_file(producer));
  for (auto& [file, keys] : holders) {
    keys.producer_key = producer.public_key;
    write(file, format_key_file(keys));
  }
}

// A file that exists keeps its mode and, as far as we may, its owner: a service may have to read
// it.
void KeyFolder::write(const std::string& name, const std::string& text) {
  const fs::path file = weakly_canonical(folder_ / name);
  try {
    const TemporaryFile draft{file.string() + "."};
    const Descriptor& out = draft.file;
    if (struct stat before{}; ::stat(file.c_str(), &before) == 0) {
      std::ignore = ::fchown(out.get(), before.st_uid, before.st_gid);
      ::fchmod(out.get(), before.st_mode);
    }
    write_all(out.get(), text);
    if (::fsync(out.get()) != 0) throw_errno(draft.path);
    fs::rename(draft.path, file);
    if (::fsync(lock_.get()) != 0) throw_errno(folder_.string());
  } catch (const std::system_error& error) {
    throw UsageError{
        fmt::format("cannot write {}: {}", printable(file.string()), error.code().message())};
  }
  written_.push_back(name);
}

}  // namespace drainq::producer
