#include "producer/format/operating_json.h"

#include <spdlog/fmt/fmt.h>

#include "producer/format/json_object.h"
#include "producer/format/json_output.h"
#include "producer/format/match.h"

namespace drainq::client {

void append_json(std::string& out, const wire::FailureGroup& group) {
  JsonObject object{out};
  object.text("cause", cause_id(group.cause()));
  object.value("count", group.count());
  object.bytes("error", group.error());
  object.value("example", group.example());
  object.time_if_any("first_seen", group.first_seen());
  object.time_if_any("last_seen", group.last_seen());
  object.array("queues", group.queues(),
               [&](const std::string& queue) { append_json_string(out, queue); });
}

void append_json(std::string& out, const wire::FailureReport& report) {
  JsonObject object{out};
  object.array("groups", report.groups(), [&](const auto& group) { append_json(out, group); });
  object.value("others", report.others());
  object.value("indexing", report.indexing());
}

void append_json(std::string& out, const wire::LogPage::Piece& piece) {
  JsonObject object{out};
  object.value("run", piece.run());
  object.value("attempt", piece.attempt());
  object.value("skipped", piece.skipped());
  object.bytes("text", piece.text());
}

void append_json(std::string& out, const wire::LogPage& page) {
  JsonObject object{out};
  object.array("pieces", page.pieces(), [&](const auto& piece) { append_json(out, piece); });
  object.text("state", name_of(page.state()));
  object.text_or_null("gap", page.gap() == wire::LogPage::NONE ? "" : "no_answer");
  object.text("cursor", fmt::format("{}-{}", page.run(), page.offset()));
  object.value("more", !is_final(page.state()));
}

void append_json(std::string& out, const wire::DrainReport& report) {
  JsonObject object{out};
  object.array("consumers", report.consumers(),
               [&](const wire::Consumer& consumer) { append_json(out, consumer); });
  object.value("held", report.held());
}

void append_json(std::string& out, const wire::Delete& request, const wire::Deletion& deletion) {
  JsonObject object{out};
  request.has_batch() ? object.text("batch", request.batch())
                      : object.text("queue", request.queue());
  const wire::Counts& counts = deletion.counts();
  object.value("jobs", counts.waiting() + counts.running() + counts.succeeded() + counts.failed() +
                           counts.cancelled());
  object.value("waiting", counts.waiting());
  object.value("running", counts.running());
  object.value("succeeded", counts.succeeded());
  object.value("failed", counts.failed());
  object.value("cancelled", counts.cancelled());
  object.value("dry_run", request.action() == wire::Delete::COUNT);
  object.value("complete", deletion.complete());
}

}  // namespace drainq::client
