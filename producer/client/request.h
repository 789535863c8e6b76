#pragma once

#include <drainq/client.pb.h>

#include <utility>

namespace drainq::client {

// The Request that has this body, such as a wire::Show.
template <class Body>
wire::Request request_of(Body body) {
  static const auto* const field = [] {
    const auto& choice = *wire::Request::descriptor()->FindOneofByName("body");
    int index = 0;
    while (choice.field(index)->message_type() != Body::descriptor()) ++index;
    return choice.field(index);
  }();
  wire::Request request;
  auto* const place = wire::Request::GetReflection()->MutableMessage(&request, field);
  static_cast<Body&>(*place) = std::move(body);
  return request;
}

}  // namespace drainq::client
