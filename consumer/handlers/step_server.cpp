#include "consumer/handlers/step_server.h"

#include <poll.h>
#include <spdlog/fmt/fmt.h>
#include <sys/socket.h>
#include <unistd.h>

#include <future>
#include <memory>

#include "common/log.h"
#include "common/step.h"
#include "consumer/handlers/descendants.h"

namespace drainq::consumer {
namespace {

constexpr std::chrono::milliseconds look_interval{20};

// Anyone on the machine can connect to an abstract name.
bool is_own_user(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == ::geteuid();
}

bool has_hung_up(int socket) {
  pollfd item{socket, POLLRDHUP, 0};
  return ::poll(&item, 1, 0) > 0;
}

}  // namespace

StepServer::StepServer(Host& host, std::span<CleanupProcess::Entry> entries)
    : host_(host),
      entries_(entries),
      name_(fmt::format("drainq-steps-{:016x}", random_id())),
      listener_(step_socket(name_, true)),
      acceptor_(std::bind_front(&StepServer::accept, this)) {}

StepServer::~StepServer() {
  acceptor_.request_stop();
  ::shutdown(listener_.get(), SHUT_RDWR);
  acceptor_.join();
  for (const Client& client : clients_) ::shutdown(client.socket.get(), SHUT_RDWR);
}

void StepServer::accept(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    Descriptor socket{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)};
    clients_.remove_if([](const Client& client) { return client.gone.load(); });
    if (!socket) Backoff::pause(look_interval, stop);
    if (!socket || !is_own_user(socket.get())) continue;
    Client& client = clients_.emplace_back();
    client.socket = std::move(socket);
    try {
      client.thread = std::jthread{[this, &client] {
        serve(client.socket.get());
        ::shutdown(client.socket.get(), SHUT_RDWR);
        client.gone = true;
      }};
    } catch (const std::system_error& error) {
      log().error("cannot serve a step: {}", error.what());
      clients_.pop_back();
    }
  }
}

// A step that is still open when its process goes is given up.
void StepServer::serve(int socket) {
  wire::Report report;
  wire::Report drop;
  while (receive_sized(socket, report)) {
    const bool begins = report.step().action() == wire::StepCall::BEGIN;
    const std::optional<wire::StepAnswer> answer = call(report, socket);
    drop.Clear();
    if (begins && (!answer || !answer->key().empty())) {
      drop = report;
      drop.mutable_step()->set_action(wire::StepCall::DROP);
    }
    // With no answer it waits for its SIGKILL, so that its script gets no chance to go on.
    if (!answer || (!answer->suspend() && !send_sized(socket, *answer))) break;
  }
  if (drop.has_step()) call(drop, socket);
}

// Empty if the caller has gone first.
std::optional<wire::StepAnswer> StepServer::call(const wire::Report& report, int socket) {
  const auto promise = std::make_shared<std::promise<wire::StepAnswer>>();
  std::future<wire::StepAnswer> future = promise->get_future();
  const auto with_slot = [&](const auto& act) {
    const Host::LockedCore core = host_.core();
    const std::optional<std::size_t> slot = core->work().slot_of(report.job(), report.lease());
    if (slot) act(*core, *slot);
    return slot.has_value();
  };
  const auto begin = [&](Core& core, std::size_t slot) {
    core.steps().call(
        slot, report.step(),
        {[promise](wire::StepAnswer answer) { promise->set_value(std::move(answer)); },
         [this, slot] {
           const pid_t group = entries_[slot].group;
           return group != 0 && is_family_busy(group);
         }},
        steady_time());
  };
  if (!with_slot(begin)) return std::nullopt;
  while (future.wait_for(look_interval) != std::future_status::ready) {
    if (has_hung_up(socket)) return std::nullopt;
  }
  wire::StepAnswer answer = future.get();
  if (answer.suspend()) with_slot([](Core& core, std::size_t slot) { core.stop_suspended(slot); });
  return answer;
}

}  // namespace drainq::consumer
