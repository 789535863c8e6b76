#include "producer/core/requests/unknown_fields.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/unknown_field_set.h>
#include <spdlog/fmt/fmt.h>

#include <string>

#include "drainq/error.h"

namespace drainq::producer {

void refuse_unknown_fields(const google::protobuf::Message& request) {
  using google::protobuf::FieldDescriptor;
  const auto& reflection = *request.GetReflection();
  const auto& descriptor = *request.GetDescriptor();
  if (const auto& unknown = reflection.GetUnknownFields(request); !unknown.empty()) {
    throw UsageError{fmt::format("this producer does not know field {} of a {}: upgrade it first",
                                 unknown.field(0).number(), std::string{descriptor.name()})};
  }
  for (int i = 0; i < descriptor.field_count(); ++i) {
    const FieldDescriptor* field = descriptor.field(i);
    if (field->type() != FieldDescriptor::TYPE_MESSAGE) continue;
    if (field->is_repeated()) {
      for (int j = 0; j < reflection.FieldSize(request, field); ++j) {
        refuse_unknown_fields(reflection.GetRepeatedMessage(request, field, j));
      }
    } else if (reflection.HasField(request, field)) {
      refuse_unknown_fields(reflection.GetMessage(request, field));
    }
  }
}

}  // namespace drainq::producer
