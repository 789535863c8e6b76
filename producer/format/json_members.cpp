#include "producer/format/json_members.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace drainq::format {
namespace {

using google::protobuf::FieldDescriptor;

JsonMember::Form form_of(const JsonMember& member) {
  using enum JsonMember::Form;
  const bool as_text = member.is(wire::Json::TEXT);
  switch (member.field->type()) {
    case FieldDescriptor::TYPE_MESSAGE:
      return object;
    case FieldDescriptor::TYPE_ENUM:
      return word;
    case FieldDescriptor::TYPE_STRING:
      return text;
    case FieldDescriptor::TYPE_BYTES:
      return as_text || member.is(wire::Json::OR_NULL) ? text : bytes;
    case FieldDescriptor::TYPE_INT64:
      return time;
    default:
      if (as_text || member.field->options().HasExtension(wire::json_hex)) return digits;
      return member.field->name().ends_with("_ms") ? seconds : plain;
  }
}

std::string key_of(const JsonMember& member) {
  std::string key = member.field->options().GetExtension(wire::json_key);
  if (!key.empty()) {
    if (member.within.empty()) return key;
    return absl::StrReplaceAll(key, {{"*", member.within.back()->name()}});
  }
  key = member.field->name();
  if (member.form == JsonMember::Form::seconds) key.replace(key.size() - 2, 2, "seconds");
  return key;
}

void collect_members(const google::protobuf::Descriptor& type, const JsonMember& outer,
                     std::vector<JsonMember>& members) {
  for (int index = 0; index < type.field_count(); ++index) {
    JsonMember member{.within = outer.within,
                      .field = type.field(index),
                      .rules = outer.rules & ~(1U << wire::Json::FLAT)};
    for (const int rule : member.field->options().GetRepeatedExtension(wire::json)) {
      member.rules |= 1U << rule;
    }
    if (member.is(wire::Json::HIDDEN) ||
        member.is(outer.within.empty() ? wire::Json::ONLY_FLAT : wire::Json::NOT_FLAT)) {
      continue;
    }
    if (member.is(wire::Json::FLAT)) {
      member.within.push_back(member.field);
      collect_members(*member.field->message_type(), member, members);
      continue;
    }
    member.form = form_of(member);
    member.key = key_of(member);
    if (member.form == JsonMember::Form::word) member.words = words_of(*member.field->enum_type());
    members.push_back(std::move(member));
  }
}

}  // namespace

const std::vector<JsonMember>& json_members(const google::protobuf::Descriptor& type) {
  thread_local std::unordered_map<const void*, std::vector<JsonMember>> known;
  const auto [entry, is_new] = known.try_emplace(&type);
  if (is_new) collect_members(type, {}, entry->second);
  return entry->second;
}

std::vector<std::string> words_of(const google::protobuf::EnumDescriptor& type) {
  const std::string prefix = absl::AsciiStrToUpper(type.name()) + '_';
  std::vector<std::string> words;
  for (int index = 0; index < type.value_count(); ++index) {
    const auto& value = *type.value(index);
    std::string word = value.options().GetExtension(wire::json_word);
    if (word.empty()) word = absl::AsciiStrToLower(absl::StripPrefix(value.name(), prefix));
    words.resize(std::max<std::size_t>(words.size(), value.number() + 1));
    if (word != "unspecified" && word != "none") words[value.number()] = std::move(word);
  }
  return words;
}

}  // namespace drainq::format
