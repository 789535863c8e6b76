#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "drainq/client.pb.h"
#include "drainq/consumer.pb.h"
#include "producer/core/core.h"

namespace drainq::producer {

// What a turn will send if its commit succeeds.
class Outbox {
 public:
  void reply(const Route& route, std::uint64_t id, wire::Reply message) {
    message.set_id(id);
    if (const std::size_t size = message.ByteSizeLong(); size > limits::announced_bytes) {
      wire::Reply notice;
      notice.set_id(id);
      notice.set_coming_bytes(size);
      add(Channel::clients, route, notice);
    }
    add(Channel::clients, route, message);
  }

  void tell(const Route& route, std::uint64_t handshake, wire::ToConsumer message) {
    message.set_handshake(handshake);
    if (const std::size_t size = message.ByteSizeLong(); size > limits::announced_bytes) {
      wire::ToConsumer notice;
      notice.set_handshake(handshake);
      notice.mutable_heartbeat()->set_coming_bytes(size);
      add(Channel::jobs, route, notice);
    }
    add(Channel::jobs, route, message);
  }

  void acknowledge(const Route& route, wire::Acknowledgement message) {
    add(Channel::results, route, message);
  }

  // `number` is the request's id or the handshake's number, as the channel has it.
  void refuse(Channel channel, const Route& route, std::uint64_t number,
              const wire::Refusal& refusal) {
    const auto carrying = [&]<class Message>(Message message) {
      *message.mutable_refusal() = refusal;
      return message;
    };
    if (channel == Channel::clients) reply(route, number, carrying(wire::Reply{}));
    if (channel == Channel::jobs) tell(route, number, carrying(wire::ToConsumer{}));
    if (channel == Channel::results) acknowledge(route, carrying(wire::Acknowledgement{}));
  }

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  std::vector<Outgoing> take() {
    bytes_ = 0;
    return std::exchange(messages_, {});
  }

 private:
  template <class Message>
  void add(Channel channel, const Route& route, Message& message) {
    message.set_version(wire::VERSION_CURRENT);
    messages_.push_back({channel, route, message.SerializeAsString()});
    bytes_ += messages_.back().bytes.size();
  }

  std::vector<Outgoing> messages_;
  std::size_t bytes_ = 0;
};

}  // namespace drainq::producer
