#pragma once

#include <google/protobuf/message.h>

namespace drainq::producer {

// A field that this producer does not know may narrow what a request means, so ignoring it could
// do harm. Throws UsageError if `request` has one, at any depth.
void refuse_unknown_fields(const google::protobuf::Message& request);

}  // namespace drainq::producer
