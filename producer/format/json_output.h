// The JSON that the CLI and the HTTP API print. Each function appends one object, with no newline.
#pragma once

#include <drainq/client.pb.h>

#include <string>
#include <string_view>
#include <vector>

#include "producer/format/json_members.h"

namespace drainq::format {

// The word for a number of an enum, or "unknown".
std::string_view word_among(const std::vector<std::string>& words, int number);

// The number for a word. Throws a UsageError that begins with `what`, and lists the words.
int number_among(const std::vector<std::string>& words, std::string_view what,
                 std::string_view word);

template <class Enum>
const std::vector<std::string>& words_of() {
  static const auto words = words_of(*google::protobuf::GetEnumDescriptor<Enum>());
  return words;
}

template <class Enum>
  requires google::protobuf::is_proto_enum<Enum>::value
std::string_view name_of(Enum value) {
  return word_among(words_of<Enum>(), value);
}

template <class Enum>
Enum value_named(std::string_view what, std::string_view word) {
  return static_cast<Enum>(number_among(words_of<Enum>(), what, word));
}

inline bool is_final(wire::State state) {
  return state != wire::STATE_WAITING && state != wire::STATE_RUNNING;
}

// The defaults give a line of `results --json`.
struct JobFields {
  bool output = true;                  // Off for jobs from a list, which come without it.
  bool payload = false;                // As `payload`, or as `payload_start` if it is cut.
  bool details = false;                // What only Show answers: runs, crashes and blocked_by.
  const wire::Batch* batch = nullptr;  // For a job from a ResultsPage, which names no batch itself.
};

inline constexpr JobFields listed_job{.output = false, .payload = true};

// Any reply, as its annotations say. `jobs` is for the jobs in it.
void append_json(std::string& out, const google::protobuf::Message& message,
                 const JobFields& jobs = listed_job);

void append_json(std::string& out, const wire::Job& job, const JobFields& fields = {});
void append_json(std::string& out, const wire::Schedule& schedule, std::string_view change);

// `deletion` has the counts from before it began.
void append_json(std::string& out, const wire::Delete& request, const wire::Deletion& deletion);

}  // namespace drainq::format
