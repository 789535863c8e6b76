#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "producer/http/assets.h"
#include "producer/http/authenticator.h"
#include "producer/http/route.h"

namespace drainq::producer::http {

using RouteList = Routes();
RouteList DRAINQ_ROUTE_LISTS;

namespace {

const Routes& all_routes() {
  static const Routes all = [] {
    Routes routes;
    for (RouteList* const list : {DRAINQ_ROUTE_LISTS}) {
      std::ranges::move(list(), std::back_inserter(routes));
    }
    return routes;
  }();
  return all;
}

// Sets the request's subject, if it fits.
bool fits_path(const RouteAddress& address, Request& request) {
  std::string_view rest = request.path;
  if (address.subject.name.empty()) return rest == address.path;
  if (!rest.starts_with(address.start)) return false;
  rest.remove_prefix(address.start.size());
  if (!rest.ends_with(address.end)) return false;
  request.subject = rest.substr(0, rest.size() - address.end.size());
  return request.subject.find('/') == std::string_view::npos;
}

// A misspelt or repeated parameter is an error: ignoring it would silently do something else.
// Probes and scrapers, whose routes are outside /v1, may add what they like.
void check_query(const Request& request) {
  if (!request.path.starts_with("/v1/")) return;
  const Parameters& taken = request.route->parameters;
  for (auto field = request.query.begin(); field != request.query.end(); ++field) {
    const std::string& given = field->first;
    if (std::ranges::none_of(taken, [&](const Parameter& each) {
          return each.name == given && each.in == "query";
        })) {
      std::string names;
      for (const Parameter& each : taken) {
        if (each.in == "query") add_clause(names, each.name);
      }
      throw UsageError{fmt::format("unknown parameter '{}'; this route takes {}", shown(given),
                                   names.empty() ? "none" : names)};
    }
    if (std::any_of(request.query.begin(), field,
                    [&](const auto& earlier) { return earlier.first == given; })) {
      throw UsageError{fmt::format("{} is given twice", given)};
    }
  }
}

Task<Response> at_once(Response response) { co_return response; }

Response asset_response(const Asset& asset) {
  return {.type = asset.type,
          .headers =
              "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "
              "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
              "frame-ancestors 'none'; require-trusted-types-for 'script'\r\n",
          .fixed = asset.bytes};
}

std::optional<Asset> asset_at(std::string_view path) {
  if (path == "/openapi.json") {
    static const std::string document = describe_api(all_routes());
    return Asset{path, "application/json", document};
  }
  const auto found = std::ranges::find(assets(), path, &Asset::path);
  return found != assets().end() ? std::optional{*found} : std::nullopt;
}

}  // namespace

Task<Response> start_route(Backend& backend, const Authenticator& authenticator, Request& request) {
  const auto refuse_if_late = [&] {
    if (request.late) throw Refused{Code::unavailable, "the producer is stopping"};
  };
  std::string allowed;
  for (const Route& route : all_routes()) {
    if (!fits_path(route.address, request)) continue;
    if (route.address.method != request.method) {
      add_clause(allowed, route.address.method == "GET" ? "GET, HEAD" : route.address.method);
      continue;
    }
    if (route.access != Route::Access::always) refuse_if_late();
    if (route.access < Route::Access::open) request.sender = authenticator.check(request);
    request.route = &route;
    check_query(request);
    return route.handler(backend, request);
  }
  refuse_if_late();

  // These hold no data, and the page must load in order to ask for the token.
  if (const auto asset = asset_at(request.path)) {
    if (request.method == "GET") return at_once(asset_response(*asset));
    allowed = "GET, HEAD";
  }

  std::ignore = authenticator.check(request);
  const std::string asked = shown(fmt::format("{} {}", request.method, request.path));
  if (allowed.empty()) {
    throw Refused{Code::not_found,
                  fmt::format("there is no route {}; /openapi.json lists them", asked)};
  }
  Response response = error_response(
      Code::wrong_method, fmt::format("there is no route {}; that path takes {}", asked, allowed));
  response.headers = fmt::format("Allow: {}\r\n", allowed);
  return at_once(std::move(response));
}

}  // namespace drainq::producer::http
