// The members that a message has in JSON, read from its annotations: see proto/drainq/json.proto.
// Both the JSON and its schema in /openapi.json are made from them.
#pragma once

#include <drainq/json.pb.h>
#include <google/protobuf/descriptor.h>

#include <cstdint>
#include <string>
#include <vector>

namespace drainq::format {

struct JsonMember {
  enum class Form : std::uint8_t { plain, text, bytes, digits, time, seconds, word, object };

  std::string key;
  std::vector<const google::protobuf::FieldDescriptor*>
      within;  // FLAT fields, from the outside in.
  const google::protobuf::FieldDescriptor* field = nullptr;
  Form form = Form::plain;         // Of its value, or of each item.
  std::uint32_t rules = 0;         // A bit for each, with those of the fields that it is within.
  std::vector<std::string> words;  // For an enum, as words_of() gives them.

  [[nodiscard]] bool is(wire::Json::Rule rule) const { return (rules >> rule & 1U) != 0; }
};

// They last as long as the calling thread.
const std::vector<JsonMember>& json_members(const google::protobuf::Descriptor& type);

// The word for each number. It is empty for one that is unused, unspecified or "none".
std::vector<std::string> words_of(const google::protobuf::EnumDescriptor& type);

}  // namespace drainq::format
