// The one file that compiles Boost.URL.
#include <spdlog/fmt/fmt.h>

#include <boost/url/grammar/hexdig_chars.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/pchars.hpp>
#include <string>
#include <string_view>

#include "producer/http/exchange.h"

namespace drainq::producer::http {
namespace {

namespace urls = boost::urls;

// Browsers and curl send "|", "[", UTF-8 and a lone "%" as they are typed, though RFC 3986 wants
// them escaped. They stand for themselves.
std::string with_strays_escaped(std::string_view target) {
  const auto is_hex = [&](std::size_t at) {
    return at < target.size() && urls::grammar::hexdig_chars(target[at]);
  };
  const std::size_t path = target.starts_with('/') ? 0 : target.find('/', target.find("//") + 2);
  std::string escaped;
  for (std::size_t at = 0; at < target.size() && target[at] != '#'; ++at) {
    const char byte = target[at];
    if (at < path || urls::pchars(byte) || byte == '/' || byte == '?' ||
        (byte == '%' && is_hex(at + 1) && is_hex(at + 2))) {
      escaped += byte;
    } else {
      escaped += fmt::format("%{:02X}", static_cast<unsigned char>(byte));
    }
  }
  return escaped;
}

auto parse_target(std::string_view target) {
  return target.starts_with('/') ? urls::parse_origin_form(target)
                                 : urls::parse_absolute_uri(target);
}

}  // namespace

void check_host(std::string_view host) {
  if (const auto parsed = urls::parse_authority(host); !parsed || parsed->has_userinfo()) {
    throw UsageError{fmt::format("Host is a name or an address, not '{}'", shown(host))};
  }
}

void read_target(std::string_view target, Request& request) {
  std::string escaped;
  auto url = parse_target(target);
  if (!url) {
    escaped = with_strays_escaped(target);
    url = parse_target(escaped);
  }
  if (!url || url->has_userinfo() || url->has_scheme() != url->has_authority()) {
    throw UsageError{fmt::format("'{}' is neither a path nor an HTTP URL", shown(target))};
  }
  if (url->has_authority()) request.host = std::string_view{url->encoded_host_and_port()};
  request.path = url->encoded_path().empty() ? "/" : url->encoded_path().decode();

  urls::encoding_opts as_in_forms;
  as_in_forms.space_as_plus = true;
  for (const auto& field : url->encoded_params()) {
    if (field.key.empty() && !field.has_value) continue;
    request.query.emplace_back(field.key.decode(as_in_forms), field.value.decode(as_in_forms));
  }
}

}  // namespace drainq::producer::http
