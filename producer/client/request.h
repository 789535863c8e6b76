#pragma once

#include <drainq/client.pb.h>

#include <type_traits>
#include <utility>

namespace drainq::client {

// The Request that has this body, such as a wire::Show.
template <class Body>
wire::Request request_of(Body body) {
  wire::Request request;
  // Reflection takes half a millisecond to set up, which each `drainq submit` is spared.
  if constexpr (std::is_same_v<Body, wire::Submit>) {
    *request.mutable_submit() = std::move(body);
  } else if constexpr (std::is_same_v<Body, wire::Results>) {
    *request.mutable_results() = std::move(body);
  } else {
    const auto& kinds = *wire::Request::descriptor();
    int index = 0;
    while (kinds.field(index)->message_type() != Body::descriptor()) ++index;
    auto* const place =
        wire::Request::GetReflection()->MutableMessage(&request, kinds.field(index));
    static_cast<Body&>(*place) = std::move(body);
  }
  return request;
}

}  // namespace drainq::client
