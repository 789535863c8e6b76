// The JSON of `failures`, `logs`, `drain` and `delete`. Each function appends one object.
#pragma once

#include <drainq/client.pb.h>

#include <string>

namespace drainq::client {

void append_json(std::string& out, const wire::FailureGroup& group);
void append_json(std::string& out, const wire::FailureReport& report);
void append_json(std::string& out, const wire::LogPage::Piece& piece);
void append_json(std::string& out, const wire::LogPage& page);
void append_json(std::string& out, const wire::DrainReport& report);

// `deletion` has the counts from before it began.
void append_json(std::string& out, const wire::Delete& request, const wire::Deletion& deletion);

}  // namespace drainq::client
