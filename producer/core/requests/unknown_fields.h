#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>
#include <google/protobuf/unknown_field_set.h>
#include <spdlog/fmt/fmt.h>

#include <string>
#include <vector>

#include "drainq/error.h"

namespace drainq::producer {

// A field that this producer does not know may narrow what a request means, so ignoring it could do
// harm. A Submit may have thousands of parts, so the places to look in are worked out once.
class UnknownFields {
 public:
  using Message = google::protobuf::Message;
  using Field = google::protobuf::FieldDescriptor;

  // Messages of that `kind` cannot hold their own kind.
  explicit UnknownFields(const Message& kind, const Field* field = nullptr)
      : reflection_(kind.GetReflection()), field_(field) {
    for (int i = 0; i < kind.GetDescriptor()->field_count(); ++i) {
      const Field* inner = kind.GetDescriptor()->field(i);
      if (inner->message_type() == nullptr) continue;
      inner_.emplace_back(*reflection_->GetMessageFactory()->GetPrototype(inner->message_type()),
                          inner);
    }
  }

  // Throws UsageError if `message` has one, at any depth.
  void refuse(const Message& message) const {
    if (const auto& unknown = reflection_->GetUnknownFields(message); !unknown.empty()) {
      throw UsageError{fmt::format("this producer does not know field {} of a {}: upgrade it first",
                                   unknown.field(0).number(),
                                   std::string{message.GetDescriptor()->name()})};
    }
    for (const UnknownFields& inner : inner_) {
      if (inner.field_->is_repeated()) {
        for (int i = 0, size = reflection_->FieldSize(message, inner.field_); i < size; ++i) {
          inner.refuse(reflection_->GetRepeatedMessage(message, inner.field_, i));
        }
      } else if (reflection_->HasField(message, inner.field_)) {
        inner.refuse(reflection_->GetMessage(message, inner.field_));
      }
    }
  }

 private:
  const google::protobuf::Reflection* reflection_;
  const Field* field_;  // Of the message that holds these.
  std::vector<UnknownFields> inner_;
};

}  // namespace drainq::producer
