#include "producer/http/guard.h"

#include <arpa/inet.h>
#include <sodium.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <string>
#include <system_error>

#include "common/limits.h"
#include "common/text/text.h"

namespace drainq::producer::http {
namespace {

// No message may quote the file.
std::string read_token(const std::string& path) {
  const auto failure = [&](std::string_view cause) {
    return UsageError{fmt::format("cannot use the HTTP token file {}: {}", printable(path), cause)};
  };
  std::string text(2 * limits::key_bytes, '\0');
  std::ifstream file{path, std::ios::binary};
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file && !file.eof()) throw failure(std::generic_category().message(errno));
  text.resize(file.gcount());

  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  const std::string_view token = trim(text);
  const auto holds = [&](char byte) { return token.find(byte) != std::string_view::npos; };
  if (token.empty()) throw failure("it is empty; fill it with `openssl rand -hex 32`");
  if (holds('\0')) throw failure("it looks like UTF-16 or binary; save it as plain text");
  if (holds('\n')) throw failure("it has several lines; leave only the token");
  if (!file.eof() || token.size() > limits::key_bytes) throw failure("it is over 1 KiB");
  if (std::ranges::any_of(token, [](char byte) { return byte < ' ' || byte > '~'; })) {
    throw failure("a token may hold only printable ASCII");
  }
  return std::string{token};
}

// Whether `host`, as in a Host header, is one that no stranger's DNS can point at this machine.
bool is_fixed_host(std::string_view host) {
  if (host.starts_with('[')) return true;
  const std::string name{take_until(host, ':')};
  in_addr address{};
  return equal_ignoring_case(name, "localhost") || name.ends_with(".localhost") ||
         inet_pton(AF_INET, name.c_str(), &address) == 1;
}

}  // namespace

Guard::Guard(const HttpOptions& options) : any_host_(options.insecure) {
  if (sodium_init() < 0) throw Error{"cannot initialise libsodium"};
  if (!options.token_file.empty()) {
    token_ = digest(read_token(options.token_file));
  } else if (!options.listen.is_local() && !options.insecure) {
    throw UsageError{fmt::format(
        "--http {} can be reached from other machines: add --http-token-file FILE, or --insecure "
        "to let anyone there submit and read jobs",
        options.listen.text())};
  }
}

void Guard::check(const Request& request) const {
  if (token_) {
    check_token(request);
  } else {
    check_site(request);
  }
}

Guard::Digest Guard::digest(std::string_view token) {
  Digest result{};
  crypto_generichash(result.data(), result.size(),
                     reinterpret_cast<const unsigned char*>(token.data()), token.size(), nullptr,
                     0);
  return result;
}

void Guard::check_token(const Request& request) const {
  std::string_view given = request.header("Authorization").value_or("");
  if (!equal_ignoring_case(take_until(given, ' '), "Bearer")) {
    throw Refused{Code::unauthorized, "send the token as `Authorization: Bearer TOKEN`"};
  }
  if (sodium_memcmp(digest(trim(given)).data(), token_->data(), token_->size()) != 0) {
    throw Refused{Code::unauthorized, "this is not the token in the producer's --http-token-file"};
  }
}

// A browser names the page in Origin whenever it posts. A page whose own name has been pointed at
// this machine passes for ours, except by that name, and by not being able to use HTTPS.
void Guard::check_site(const Request& request) const {
  const std::string host{request.host.value_or("localhost")};
  const auto origin = request.header("Origin");
  const bool proxied = origin && *origin == "https://" + host;
  if (origin && !proxied && origin != "http://" + host) {
    throw Refused{Code::bad_request, fmt::format("a page from {} may not use this producer",
                                                 printable(*origin, limits::name_bytes))};
  }
  if (!is_fixed_host(host) && (!any_host_ || (origin && !proxied))) {
    throw Refused{Code::bad_request,
                  fmt::format("without --http-token-file, reach this producer as localhost or by "
                              "its IP address, not as {}",
                              printable(host, limits::name_bytes))};
  }
}

}  // namespace drainq::producer::http
