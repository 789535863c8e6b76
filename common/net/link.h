#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <zmq.hpp>

#include "common/net/address.h"
#include "common/net/credentials.h"

namespace google::protobuf {
class MessageLite;
}

namespace drainq {

// `message` as one frame.
zmq::message_t to_frame(const google::protobuf::MessageLite& message);

// A DEALER to one of a producer's sockets, with word of what happens to its connection. It
// reconnects by itself, except after a denial, an oversized frame and some mismatches; to rebuild
// it, make a new one. Nothing here blocks. One thread at a time may use it.
class Link {
 public:
  enum class Event : std::uint8_t {
    connected,  // The ZeroMQ handshake is done. Earlier messages, either way, may have been lost.
    disconnected,  // A connection ended, or an attempt at one failed.
    denied,        // The producer does not admit this key on this socket.

    // Handshakes keep breaking: one side has no key, or the producer has another one. It is a hint
    // and no reason to give up, since a proxy with no producer behind it looks the same.
    mismatched,
  };

  Link(zmq::context_t& context, const Address& address,
       const std::optional<Credentials>& credentials);
  ~Link();
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  Link(Link&&) = delete;
  Link& operator=(Link&&) = delete;

  // Messages sent before `connected` wait for the connection.
  void send(const google::protobuf::MessageLite& message);

  // Fills `message` with the next one that has arrived. Those that do not parse are skipped.
  bool receive(google::protobuf::MessageLite& message);

  // Call it until it is empty after every poll: unread events freeze ZeroMQ's I/O thread.
  std::optional<Event> next_event();

  // For zmq::poll: the socket, then its events.
  [[nodiscard]] std::array<zmq::pollitem_t, 2> poll_items();

 private:
  zmq::socket_t socket_;
  zmq::socket_t monitor_;
  unsigned broken_handshakes_ = 0;  // In a row.
};

// For a person: what `denied` or `mismatched` most likely means, and what to do.
std::string explain_rejection(Link::Event event, const std::optional<Credentials>& credentials);

}  // namespace drainq
