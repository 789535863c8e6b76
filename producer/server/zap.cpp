#include "producer/server/zap.h"

#include <array>
#include <cstdint>
#include <iterator>
#include <vector>
#include <zmq_addon.hpp>

namespace drainq::producer {

Zap::Zap(zmq::context_t& context) : socket_(context, zmq::socket_type::rep) {
  socket_.set(zmq::sockopt::linger, 0);
  socket_.bind("inproc://zeromq.zap.01");
}

void Zap::answer(const Decide& decide) {
  // The frames of a request, as ZeroMQ's RFC 27 orders them.
  enum Frame : std::uint8_t { version, id, domain, address, identity, mechanism, key, frames };

  for (std::vector<zmq::message_t> request;
       zmq::recv_multipart(socket_, std::back_inserter(request), zmq::recv_flags::dontwait);
       request.clear()) {
    request.resize(frames);
    const auto user = decide({request[domain].to_string_view(), request[address].to_string_view(),
                              request[key].to_string_view()});
    const std::array<zmq::const_buffer, 6> reply{
        zmq::str_buffer("1.0"), zmq::buffer(request[id].data(), request[id].size()),
        user ? zmq::str_buffer("200") : zmq::str_buffer("400"), zmq::const_buffer{},
        user ? zmq::buffer(*user) : zmq::const_buffer{}};
    zmq::send_multipart(socket_, reply);
  }
}

std::string_view Zap::user_id(zmq::message_t& frame) {
  const char* id = zmq_msg_gets(frame.handle(), "User-Id");
  return id != nullptr ? id : "";
}

}  // namespace drainq::producer
