#include "producer/access/keyring.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <utility>

#include "common/limits.h"
#include "common/log.h"
#include "common/net/credentials.h"
#include "common/os/files.h"
#include "common/text/text.h"
#include "drainq/error.h"
#include "producer/access/access_list.h"

namespace drainq::producer {
namespace {

// No message may quote the file.
std::string read_token(const std::filesystem::path& path) {
  const std::string text = read_file(path, 2 * limits::key_bytes);
  const std::string_view token = trim(without_byte_order_mark(text));
  const auto holds = [&](char byte) { return token.find(byte) != std::string_view::npos; };
  if (token.empty()) throw UsageError{"it is empty; fill it with `openssl rand -hex 32`"};
  if (holds('\0')) throw UsageError{"it looks like UTF-16 or binary; save it as plain text"};
  if (holds('\n')) throw UsageError{"it has several lines; leave only the token"};
  if (text.size() == 2 * limits::key_bytes || token.size() > limits::key_bytes)
    throw UsageError{"it is over 1 KiB"};
  if (std::ranges::any_of(token, [](char byte) { return byte < ' ' || byte > '~'; })) {
    throw UsageError{"a token may hold only printable ASCII"};
  }
  return std::string{token};
}

// Of two with one value the later counts, so the list can narrow a key that producer.key admits.
std::vector<Grant> read_grants(const KeyFiles& files) {
  const Rights client{.role = Rights::Role::client};
  std::vector<Grant> grants;
  AccessList list;
  if (!files.credentials.empty()) {
    const Credentials own = load_credentials(files.credentials, Role::producer);
    grants.push_back({Grant::Kind::producer, "producer", client, own.secret_key});
    for (const std::string& key : own.client_keys) {
      grants.push_back({Grant::Kind::key, "client", client, key});
    }
    for (const std::string& key : own.consumer_keys) {
      grants.push_back({Grant::Kind::key, "consumer", {.role = Rights::Role::consumer}, key});
    }
  }
  if (!files.http_token.empty()) {
    const std::string token =
        with_prefix("cannot use the HTTP token file " + printable(files.http_token.native()),
                    [&] { return read_token(files.http_token); });
    grants.push_back({Grant::Kind::token, "http", client, token_digest(token)});
  }
  if (!files.access_list.empty()) {
    list = AccessList{files.access_list};
  } else if (!files.credentials.empty()) {
    list = AccessList::if_present(files.credentials.parent_path() / access_list_name);
  }
  for (const Grant& grant : list.grants()) {
    if (grant.kind != Grant::Kind::token && files.credentials.empty()) {
      throw UsageError{fmt::format(
          "the access list has the key '{}', which would protect nothing: add --credentials with "
          "the producer.key that goes with it",
          grant.name)};
    }
    grants.push_back(grant);
  }
  return grants;
}

std::string holder_of(std::string_view name) {
  constexpr std::string_view replaced = ".old";
  if (name.ends_with(replaced)) name.remove_suffix(replaced.size());
  return std::string{name};
}

std::shared_ptr<const Keys> read_keys(const KeyFiles& files, const Keys& before) {
  // It goes by the options alone, so that revoking the last token does not open the API.
  Keys keys{.needs_token = !files.credentials.empty() || !files.access_list.empty() ||
                           !files.http_token.empty()};
  const auto holders = std::make_shared<std::set<std::string>>();
  for (const Grant& grant : read_grants(files)) {
    const bool token = grant.kind == Grant::Kind::token;
    std::string proof = grant.value;
    if (grant.kind == Grant::Kind::producer) {
      if (std::ranges::count(keys.secret_keys, proof) == 0) keys.secret_keys.push_back(proof);
      proof = public_key_of(proof);
    }
    Principal principal{.label = fmt::format("{} '{}'", token ? "token" : "key", grant.name),
                        .rights = grant.rights,
                        .holder = holder_of(grant.name),
                        .all_holders = holders};
    const Keys::Senders& known = token ? before.by_token_digest : before.by_public_key;
    if (const auto same = known.find(proof);
        same != known.end() && same->second->rights == grant.rights) {
      principal.revoked = same->second->revoked;
    }
    (token ? keys.by_token_digest : keys.by_public_key)[proof] =
        std::make_shared<const Principal>(std::move(principal));
  }
  for (const auto& [key, sender] : keys.by_public_key) holders->insert(sender->holder);
  return std::make_shared<const Keys>(std::move(keys));
}

// Adds a word on each change to `news`.
void revoke_missing(const Keys::Senders& before, const Keys::Senders& after, std::string& news) {
  for (const auto& [proof, sender] : after) {
    if (!before.contains(proof)) add_clause(news, "added " + sender->label);
  }
  for (const auto& [proof, sender] : before) {
    const auto now = after.find(proof);
    if (now != after.end() && now->second->revoked == sender->revoked) continue;
    *sender->revoked = true;
    add_clause(news, (now == after.end() ? "revoked " : "changed the rights of ") + sender->label);
  }
}

}  // namespace

Keyring::Keyring(KeyFiles files) : files_(std::move(files)), keys_(read_keys(files_, {})) {}

void Keyring::reload() {
  std::string news;
  try {
    auto fresh = read_keys(files_, *keys_);
    const std::lock_guard lock{mutex_};
    revoke_missing(keys_->by_public_key, fresh->by_public_key, news);
    revoke_missing(keys_->by_token_digest, fresh->by_token_digest, news);
    keys_ = std::move(fresh);
  } catch (const UsageError& error) {
    return log().error("got SIGHUP, but the keys stay as they were: {}", error.what());
  }
  log().info("got SIGHUP, and reread the keys: {}", news.empty() ? "nothing has changed" : news);
}

std::shared_ptr<const Keys> Keyring::keys() const {
  const std::lock_guard lock{mutex_};
  return keys_;
}

}  // namespace drainq::producer
