#include "producer/http/routes/routes.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "producer/format/job_options.h"
#include "producer/format/match.h"
#include "producer/http/assets.h"

namespace drainq::producer::http {
namespace {

enum class Access : std::uint8_t {
  guarded,
  open,    // It holds no data.
  always,  // Likewise, and it is answered even during the stop.
};

struct Endpoint {
  std::string_view method;
  std::string_view path;  // A "*" is one segment, and becomes the request's subject.
  Handler* handler;
  // With "OPTIONS" for the job options and "MATCH" for the further filters. "*" ignores the query.
  std::string_view parameters;
  Access access = Access::guarded;
};

constexpr std::array endpoints{
    Endpoint{"POST", "/v1/queues/*/jobs", submit_job, "OPTIONS"},
    Endpoint{"POST", "/v1/queues/*/batches", submit_batch, "batch max_failures OPTIONS"},
    Endpoint{"POST", "/v1/queues/*/pause", pause_queue, "tenant"},
    Endpoint{"POST", "/v1/queues/*/resume", resume_queue, "tenant"},
    Endpoint{"POST", "/v1/queues/*/limit", limit_queue,
             "tenant each_tenant concurrency rate breaker"},
    Endpoint{"GET", "/v1/schedules", list_schedules, "queue owner cursor"},
    Endpoint{"GET", "/v1/schedules/*", get_schedule, ""},
    Endpoint{"POST", "/v1/schedules/*/set", set_schedule,
             "queue cron every tz missed overlap dry_run attempts backoff max_backoff job_timeout "
             "priority delay group tenant expires headers"},
    Endpoint{"POST", "/v1/schedules/*/run", run_schedule, ""},
    Endpoint{"POST", "/v1/schedules/*/pause", pause_schedule, ""},
    Endpoint{"POST", "/v1/schedules/*/resume", resume_schedule, ""},
    Endpoint{"POST", "/v1/schedules/*/remove", remove_schedule, ""},
    Endpoint{"GET", "/v1/schedule-times", get_schedule_times, "cron every tz from count"},
    Endpoint{"GET", "/v1/releases", list_releases, "name queue"},
    Endpoint{"POST", "/v1/releases/accept", accept_release, "name queue"},
    Endpoint{"POST", "/v1/releases/reject", reject_release, "name queue"},
    Endpoint{"GET", "/v1/jobs/*", get_job, "wait details preview"},
    Endpoint{"GET", "/v1/queues/*/job", get_keyed_job, "key wait details preview"},
    Endpoint{"POST", "/v1/jobs/*/retry", retry_job, "state"},
    Endpoint{"POST", "/v1/jobs/*/cancel", cancel_job, ""},
    Endpoint{"GET", "/v1/jobs", list_jobs,
             "queue batch state since until MATCH payloads newest_first limit cursor"},
    Endpoint{"POST", "/v1/retry", retry_jobs, "job queue batch state since until MATCH dry_run"},
    Endpoint{"POST", "/v1/cancel", cancel_jobs,
             "job queue batch state since until MATCH dry_run yes"},
    Endpoint{"GET", "/v1/failures", get_failures, "queue since limit"},
    Endpoint{"GET", "/v1/jobs/*/logs", get_logs, "cursor wait"},
    Endpoint{"POST", "/v1/drain", drain_consumers, "consumer release undo wait"},
    Endpoint{"POST", "/v1/queues/*/delete", delete_queue, "yes dry_run wait"},
    Endpoint{"POST", "/v1/batches/*/delete", delete_batch, "yes dry_run wait"},
    Endpoint{"GET", "/v1/batches", list_batches, ""},
    Endpoint{"GET", "/v1/batches/*", get_batch, "wait"},
    Endpoint{"GET", "/v1/batches/*/results", get_results, "wait unordered failed payloads cursor"},
    Endpoint{"GET", "/v1/status", get_status, "batch queue details"},
    Endpoint{"GET", "/metrics", get_metrics, "*"},
    Endpoint{"GET", "/readyz", get_readiness, "*", Access::open},
    Endpoint{"GET", "/healthz", get_health, "*", Access::always},
};

bool fits(Request& request, std::string_view pattern) {
  const std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return request.path == pattern;
  std::string_view rest = request.path;
  if (!rest.starts_with(pattern.substr(0, star))) return false;
  rest.remove_prefix(star);
  request.subject = rest.substr(0, rest.find('/'));
  return rest.substr(request.subject.size()) == pattern.substr(star + 1);
}

template <class Visit>
void each_parameter(const Endpoint& endpoint, const Visit& visit) {
  for (std::string_view names = endpoint.parameters; !names.empty();) {
    const std::string_view name = take_until(names, ' ');
    if (name == "OPTIONS") {
      std::ranges::for_each(client::job_option_names, visit);
    } else if (name == "MATCH") {
      std::ranges::for_each(client::match_fields, visit, &client::MatchField::name);
    } else {
      visit(name);
    }
  }
}

// A misspelt or repeated parameter is an error: ignoring it would silently do something else.
void check_query(const Request& request, const Endpoint& endpoint) {
  if (endpoint.parameters == "*") return;
  for (auto field = request.query.begin(); field != request.query.end(); ++field) {
    const std::string& given = field->first;
    bool known = false;
    each_parameter(endpoint, [&](std::string_view name) { known = known || name == given; });
    if (!known) {
      std::string names;
      each_parameter(endpoint, [&](std::string_view name) {
        names.append(names.empty() ? "" : ", ") += name;
      });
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

}  // namespace

Task<Response> route(Backend& backend, const Authenticator& authenticator, Request& request) {
  const auto refuse_if_late = [&] {
    if (request.late) throw Refused{Code::unavailable, "the producer is stopping"};
  };
  std::string allowed;
  for (const Endpoint& endpoint : endpoints) {
    if (!fits(request, endpoint.path)) continue;
    if (endpoint.method != request.method) {
      allowed.append(allowed.empty() ? "" : ", ") +=
          endpoint.method == "GET" ? "GET, HEAD" : endpoint.method;
      continue;
    }
    if (endpoint.access != Access::always) refuse_if_late();
    if (endpoint.access == Access::guarded) {
      if (Sender sender = authenticator.check(request))
        request.backend = backend.in_name_of(std::move(sender));
    }
    check_query(request, endpoint);
    return endpoint.handler(request.backend ? *request.backend : backend, request);
  }
  refuse_if_late();

  // These hold no data, and the page must load in order to ask for the token.
  const auto asset = std::ranges::find(assets(), request.path, &Asset::path);
  if (asset != assets().end()) {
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
