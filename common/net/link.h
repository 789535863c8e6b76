#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>
#include <zmq.hpp>

#include "common/net/address.h"
#include "common/net/connection_owners.h"
#include "common/net/credentials.h"
#include "common/net/lookup.h"
#include "common/pinned.h"

namespace google::protobuf {
class MessageLite;
}

namespace drainq {

// `message` as one frame.
zmq::message_t to_frame(const google::protobuf::MessageLite& message);

// A DEALER to one of a producer's sockets, with word of what happens to its connection. It
// reconnects by itself, except after a denial, an oversized frame and some mismatches; to rebuild
// it, make a new one. Nothing here blocks. One thread at a time may use it.
class Link : Pinned {
 public:
  enum class Event : std::uint8_t {
    connected,  // The ZeroMQ handshake is done. Earlier messages, either way, may have been lost.
    disconnected,  // A connection ended, or an attempt at one failed.
    denied,        // The producer does not admit this key on this socket.

    // Handshakes keep breaking. Neither is a reason to give up: the right producer may yet come.
    mismatched,  // A producer answers, but one side has no key or the producer has another one.
    hung_up,     // Something accepts but does not answer, as a proxy with no producer does.

    stranger,  // Another user's program answers: see objection(). The producer may yet come back.
  };

  // With `user`, a keyless link to this machine speaks only with those whom that admits.
  Link(zmq::context_t& context, const Address& address,
       const std::optional<Credentials>& credentials, ProducerUser* user = nullptr);
  ~Link();

  // Messages sent before `connected` wait for the connection, unless the address is a name.
  void send(const google::protobuf::MessageLite& message);

  // Fills `message` with the next one that has arrived. Those that do not parse are skipped.
  bool receive(google::protobuf::MessageLite& message);

  // Call it until it is empty whenever one of its poll items is ready. Unread events pile up.
  std::optional<Event> next_event();

  // A message does not say which connection it came by. So if it checks users, take the events
  // after the messages, and drop those if there was a `connected`, or if it is now suspicious.
  [[nodiscard]] bool checks_users() const { return user_ != nullptr; }
  [[nodiscard]] bool is_suspicious() const { return suspicious_; }
  [[nodiscard]] const std::string& objection() const { return objection_; }

  // The socket, then two for events. They hold for one poll, and may be ready with nothing to read.
  [[nodiscard]] std::array<zmq::pollitem_t, 3> poll_items();

 private:
  void open();
  void aim_at(const Address& target);
  void stop_events();
  std::optional<Event> next_socket_event();
  bool try_elsewhere();
  bool follow(const std::vector<std::string>& hosts);
  Event judge_user();
  Event judge_broken_handshake();

  zmq::context_t& context_;
  Address address_;
  std::optional<Credentials> credentials_;
  zmq::socket_t socket_;
  zmq::socket_t monitor_;
  bool drained_ = false;  // The socket had nothing to read, and has not been used since.

  // ZeroMQ is given no names: it would try just one address of each, and hold up all of a context's
  // sockets while it looks.
  std::optional<Address> target_;
  std::vector<Address> untried_;  // The rest of the name's addresses.
  std::optional<Lookup> lookup_;
  bool accepted_ = false;  // The attempt under way has got a connection.
  bool refused_ = false;   // It has none yet, and the one before it got none.

  ProducerUser* user_;
  int descriptor_ = -1;      // Of the latest connection.
  bool suspicious_ = false;  // Its user has not been admitted.
  std::string objection_;

  unsigned broken_handshakes_ = 0;  // In a row.
  zmq::socket_t probe_;             // A bare connection, made after the last of them.
};

// For a person: what `denied`, `mismatched` or `hung_up` most likely means, and what to do.
std::string explain_rejection(Link::Event event, const std::optional<Credentials>& credentials);

}  // namespace drainq
