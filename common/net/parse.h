#pragma once

#include <string_view>

namespace google::protobuf {
class MessageLite;
}

namespace drainq {

// Parses a frame from a peer. False if it is not such a message, or if it has so many items that
// they would take more than limits::parsed_item_bytes: two bytes on the wire can stand for
// hundreds.
bool parse_frame(std::string_view frame, google::protobuf::MessageLite& message);

}  // namespace drainq
