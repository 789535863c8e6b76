#include "tests/simulation/client.h"

#include <utility>

#include "common/limits.h"
#include "tests/simulation/describe.h"

namespace drainq::simulation {

Client::Client(World& world, Network& network, std::string name)
    : world_(world),
      alarm_(world, [this] { turn(); }),
      socket_(network, std::move(name), Channel::clients, [this] { alarm_.ring_in(0ms); }) {}

void Client::call(wire::Request request, OnReply on_reply) {
  request.set_version(wire::VERSION_CURRENT);
  request.set_id(++last_id_);
  calls_.emplace(last_id_, Call{.bytes = request.SerializeAsString(),
                                .on_reply = std::move(on_reply),
                                .patience = 700ms + Time{request.results().hold_ms()}});
  alarm_.ring_in(0ms);
}

void Client::turn() {
  for (const Socket::Event event : std::exchange(socket_.events, {})) {
    connected_ = event == Socket::Event::connected;
    for (auto& [id, call] : calls_) call.resend_at = world_.now();
  }
  for (const std::string& bytes : std::exchange(socket_.inbox, {})) take(bytes);
  if (!connected_) return;

  std::size_t room = limits::requests_in_flight;
  for (auto& [id, call] : calls_) {
    if (room-- == 0) break;
    if (call.resend_at <= world_.now()) {
      socket_.send(call.bytes);
      call.resend_at = world_.now() + call.patience;
    }
    alarm_.ring_in(call.resend_at - world_.now());
  }
}

void Client::take(const std::string& bytes) {
  const auto reply = parsed<wire::Reply>(bytes);
  const auto call = calls_.find(reply.id());
  if (call == calls_.end() || reply.has_coming_bytes()) return;

  const auto reason = reply.refusal().reason();
  if (reason == wire::Refusal::STORE_FAILED || reason == wire::Refusal::BUSY) {
    call->second.resend_at = world_.now() + 200ms;
    return;
  }
  calls_.extract(call).mapped().on_reply(reply);
}

}  // namespace drainq::simulation
