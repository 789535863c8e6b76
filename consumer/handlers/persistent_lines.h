#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "consumer/core/job.h"
#include "consumer/handlers/step_lines.h"
#include "drainq/job.pb.h"

// The JSON lines that are spoken with a persistent handler.
namespace drainq::consumer {

void append_job_line(std::string& out, const Job& job, std::string_view queue);
void append_stop_line(std::string& out, JobId job, StopCause cause);

// Whether the line is an object in which `member` is true.
bool says(std::string_view line, std::string_view member);

// What a line from a handler says. One with none of this is stray text.
struct HandlerLine {
  std::optional<std::string> id;  // As it was written.
  std::optional<StepLine> step;   // Then it has nothing else.
  std::optional<wire::Run> answer;
  bool stopped = false;
  bool more_time = false;  // For a job that is to stop.
  bool retire = false;     // The process is unfit for more jobs.
  std::optional<std::string> checkpoint;
  std::optional<std::string> progress;
  std::optional<std::string> log;
  bool is_note = false;       // It has one of those three, if only as null.
  bool meant_to_end = false;  // It has a member of an answer, of use or not.

  std::string fault;                 // If it was meant as an answer, and cannot be used as one.
  std::vector<std::string> remarks;  // On members that have no effect.
};

HandlerLine read_handler_line(std::string_view line);

}  // namespace drainq::consumer
