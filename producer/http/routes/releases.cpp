#include <string>

#include "producer/format/json_output.h"
#include "producer/http/routes/routes.h"

namespace drainq::producer::http {
namespace {

Task<Response> ask_about_releases(Backend& backend, Request& request, wire::Verdict overrule) {
  wire::Request question;
  wire::Releases& releases = *question.mutable_releases();
  if (const auto name = request.parameter("name")) releases.set_name(std::string{*name});
  releases.set_queue(std::string{request.parameter("queue").value_or("")});
  releases.set_overrule(overrule);
  wire::Reply reply;
  if (overrule == wire::VERDICT_UNSPECIFIED) {
    reply = co_await backend.fetch(request, question);
  } else {
    reply = co_await backend.ask(question);
  }
  co_return co_await backend.json(
      reply, [&](std::string& out) { client::append_json(out, reply.releases()); });
}

}  // namespace

Task<Response> list_releases(Backend& backend, Request& request) {
  return ask_about_releases(backend, request, wire::VERDICT_UNSPECIFIED);
}

Task<Response> accept_release(Backend& backend, Request& request) {
  return ask_about_releases(backend, request, wire::VERDICT_PROVEN);
}

Task<Response> reject_release(Backend& backend, Request& request) {
  return ask_about_releases(backend, request, wire::VERDICT_REJECTED);
}

}  // namespace drainq::producer::http
