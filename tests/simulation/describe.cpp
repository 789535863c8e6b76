#include "tests/simulation/describe.h"

#include "drainq/client.pb.h"
#include "drainq/consumer.pb.h"

namespace drainq::simulation {
namespace {

// A job under a lease is written job@token.
std::string words(const google::protobuf::RepeatedPtrField<wire::LeasedJobs>& leases) {
  std::string text;
  for (const auto& lease : leases) {
    for (const auto job : lease.jobs()) text += fmt::format(" {}@{}", job, lease.lease());
  }
  return text;
}

std::string words(const wire::Refusal& refusal) {
  return "refusal " + wire::Refusal::Reason_Name(refusal.reason()) + ": " + refusal.message();
}

std::string words(const wire::FromConsumer& message) {
  if (!message.has_hello()) {
    return fmt::format("[{}] credit {}{}", message.handshake(), message.credit().jobs(),
                       message.credit().draining() ? ", draining" : "");
  }
  const wire::Hello& hello = message.hello();
  return fmt::format("[{}] {}, credit {}, holding{}", message.handshake(),
                     hello.goodbye() ? "goodbye" : "hello", hello.credit().jobs(),
                     words(hello.held()));
}

std::string words(const wire::ToConsumer& message) {
  std::string text = fmt::format("[{}] ", message.handshake());
  if (message.has_refusal()) return text + words(message.refusal());
  if (message.has_welcome()) return text + "welcome";
  if (message.has_hello_again()) return text + "hello again";
  if (message.has_heartbeat()) return text + "heartbeat";
  if (message.has_stop()) return text + "stop" + words(message.stop().leases());
  text += "push";
  for (const wire::Lease& lease : message.push().leases()) {
    auto job = lease.first_job();
    for (const std::string& payload : lease.payloads()) {
      text += fmt::format(" {}@{} (input {}, attempt {})", job++, lease.token(), payload,
                          lease.attempt());
    }
  }
  return text;
}

std::string words(const wire::Reports& reports) {
  std::string text = fmt::format("reports from {}:", reports.first_number());
  for (const wire::Report& report : reports.reports()) {
    text += fmt::format(
        " {}@{} {}", report.job(), report.lease(),
        report.has_run() ? wire::Run::End_Name(report.run().end()) : report.checkpoint());
  }
  return text;
}

std::string words(const wire::Acknowledgement& message) {
  if (message.has_refusal()) return words(message.refusal());
  return fmt::format("{} acknowledged from {}", message.count(), message.first_number());
}

std::string words(const wire::JobOptions& options) {
  std::string text = fmt::format("attempts {}", options.attempts());
  const auto add = [&](bool given, std::string_view name, const auto& value) {
    if (given) text += fmt::format(", {} {}", name, value);
  };
  add(options.has_priority(), "priority", options.priority());
  add(options.has_delay_ms(), "delay", options.delay_ms());
  add(options.has_at(), "at", options.at() - World::unix_start);
  add(options.has_expires_ms(), "expires", options.expires_ms());
  add(options.has_expires_at(), "expires at", options.expires_at() - World::unix_start);
  add(!options.group().empty(), "group", options.group());
  add(!options.idempotency_key().empty(), "key", options.idempotency_key());
  add(!options.debounce().empty(), "debounce", options.debounce());
  add(!options.tenant().empty(), "tenant", options.tenant());
  for (const auto& header : options.headers()) add(true, header.name(), header.value());
  for (const auto job : options.after_jobs()) add(true, "after", job);
  for (const std::string& batch : options.after_batches()) add(true, "after", batch);
  add(options.has_when(), "when", wire::JobOptions::When_Name(options.when()));
  add(options.with_results(), "with", "results");
  return text;
}

std::string words(const wire::Submit& submit) {
  std::string text = fmt::format("{} {} to {} from {}:", submit.resume() ? "resume" : "submit",
                                 submit.batch(), submit.queue(), submit.first_index());
  for (const auto& part : submit.parts()) {
    for (const std::string& payload : part.payloads()) text += " " + payload;
    text += " (" + words(part.options()) + ")";
  }
  return text +
         fmt::format(", max_failures {}{}", submit.max_failures(), submit.last() ? ", last" : "");
}

std::string words(const wire::Select& select) {
  std::string text = fmt::format(
      "{} {} from {}{}{}", wire::Select::Action_Name(select.action()),
      select.has_job() ? std::to_string(select.job()) : select.batch() + select.queue(),
      select.cursor(), select.has_match() ? ", filtered" : "", select.dry_run() ? ", dry" : "");
  for (const int state : select.states()) text += " " + wire::State_Name(state);
  return text;
}

std::string words(const wire::Request& request) {
  if (request.has_submit()) return words(request.submit());
  if (request.has_select()) return words(request.select());
  if (request.has_configure()) {
    const wire::Configure& change = request.configure();
    return fmt::format("{} {} paused {}, concurrency {}, rate {}", change.queue(), change.tenant(),
                       change.paused(), change.concurrency(), change.rate());
  }
  if (request.has_deletion()) {
    const wire::Delete& deletion = request.deletion();
    return fmt::format("delete {} {}", wire::Delete::Action_Name(deletion.action()),
                       deletion.batch() + deletion.queue());
  }
  if (request.has_drain()) {
    const wire::Drain& drain = request.drain();
    return fmt::format("drain {} {}", wire::Drain::Action_Name(drain.action()),
                       drain.consumer() + drain.release());
  }
  if (request.has_schedules()) {
    return fmt::format("schedule {} {}", wire::Schedules::Action_Name(request.schedules().action()),
                       request.schedules().name());
  }
  if (request.has_set_schedules()) {
    std::string text = "schedules";
    for (const wire::ScheduleSpec& spec : request.set_schedules().set()) {
      text += fmt::format(" {} to {} every {}", spec.name(), spec.queue(), spec.every_ms());
    }
    for (const std::string& name : request.set_schedules().remove()) text += " without " + name;
    return text;
  }
  if (request.has_declare()) {
    const wire::Declare& said = request.declare();
    return fmt::format("worker {} of '{}' {} {}", said.worker(), said.release(),
                       said.leaving() ? "leaves" : "declares", fmt::join(said.schedules(), " "));
  }
  if (request.has_show()) {
    return fmt::format("show {} {} or {}", request.show().id(), request.show().key(),
                       fmt::join(request.show().or_ids(), " "));
  }
  if (request.has_results()) return "results of " + request.results().batch();
  return request.has_status() ? "status"
                              : fmt::format("field {}", static_cast<int>(request.body_case()));
}

std::string words(const wire::Job& job) {
  return fmt::format(" job {} {} '{}'", job.id(), wire::State_Name(job.state()),
                     job.outcome().output());
}

std::string words(const wire::Reply& reply) {
  std::string text = fmt::format("reply {}:", reply.id());
  if (reply.has_refusal()) text += " " + words(reply.refusal());
  if (reply.has_submitted()) text += fmt::format(" consumed {}", reply.submitted().consumed());
  if (reply.has_selected()) text += fmt::format(" matched {}", reply.selected().matched());
  if (reply.has_job()) text += words(reply.job());
  for (const wire::Job& job : reply.results().jobs()) text += words(job);
  if (reply.results().complete()) text += " complete";
  for (const wire::Queue& queue : reply.status().queues()) {
    text +=
        fmt::format(" {} has {} waiting, {} running, {}", queue.name(), queue.counts().waiting(),
                    queue.counts().running(), wire::Blocker_Name(queue.blocked_by()));
  }
  return text;
}

}  // namespace

std::string describe(const producer::Incoming& message) {
  if (message.channel == Channel::jobs) return words(parsed<wire::FromConsumer>(message.bytes));
  if (message.channel == Channel::results) return words(parsed<wire::Reports>(message.bytes));
  const auto request = parsed<wire::Request>(message.bytes);
  return fmt::format("request {}: {}", request.id(), words(request));
}

std::string describe(const producer::Outgoing& message) {
  if (message.channel == Channel::jobs) return words(parsed<wire::ToConsumer>(message.bytes));
  if (message.channel == Channel::clients) return words(parsed<wire::Reply>(message.bytes));
  return words(parsed<wire::Acknowledgement>(message.bytes));
}

}  // namespace drainq::simulation
