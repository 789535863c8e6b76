#pragma once

#include <utility>
#include <vector>

#include "common/limits.h"
#include "drainq/client.pb.h"
#include "drainq/consumer.pb.h"
#include "producer/core/messages.h"

namespace drainq::producer {

// What a turn will send if its commit succeeds.
class SendBuffer {
 public:
  void reply(const Route& route, std::uint64_t id, wire::Reply& message) {
    message.set_id(id);
    std::string bytes = serialize(message);
    if (bytes.size() > limits::announced_bytes) {
      wire::Reply notice;
      notice.set_id(id);
      notice.set_coming_bytes(bytes.size());
      messages_.push_back({Channel::clients, route, serialize(notice)});
    }
    messages_.push_back({Channel::clients, route, std::move(bytes)});
  }

  // `bytes` are further fields of the message.
  void tell(const Route& route, std::uint64_t handshake, wire::ToConsumer message,
            std::string bytes = {}) {
    message.set_handshake(handshake);
    message.set_version(wire::VERSION_CURRENT);
    message.AppendToString(&bytes);
    if (bytes.size() > limits::announced_bytes) {
      wire::ToConsumer notice;
      notice.set_handshake(handshake);
      notice.mutable_heartbeat()->set_coming_bytes(bytes.size());
      messages_.push_back({Channel::jobs, route, serialize(notice)});
    }
    messages_.push_back({Channel::jobs, route, std::move(bytes)});
  }

  void acknowledge(const Route& route, wire::Acknowledgement message) {
    messages_.push_back({Channel::results, route, serialize(message)});
  }

  // `number` is the request's id or the handshake's number, as the channel has it.
  void refuse(Channel channel, const Route& route, std::uint64_t number,
              const wire::Refusal& refusal) {
    const auto carrying = [&]<class Message>(Message message) {
      *message.mutable_refusal() = refusal;
      return message;
    };
    if (channel == Channel::clients) {
      wire::Reply message = carrying(wire::Reply{});
      reply(route, number, message);
    }
    if (channel == Channel::jobs) tell(route, number, carrying(wire::ToConsumer{}));
    if (channel == Channel::results) acknowledge(route, carrying(wire::Acknowledgement{}));
  }

  std::vector<Outgoing> take() { return std::exchange(messages_, {}); }

 private:
  template <class Message>
  static std::string serialize(Message& message) {
    message.set_version(wire::VERSION_CURRENT);
    return message.SerializeAsString();
  }

  std::vector<Outgoing> messages_;
};

}  // namespace drainq::producer
