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
  return "refusal " + wire::Refusal::Reason_Name(refusal.reason());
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

std::string words(const wire::Request& request) {
  std::string text = fmt::format("request {}: ", request.id());
  if (request.has_submit()) {
    text += fmt::format("submit {} to {}:", request.submit().batch(), request.submit().queue());
    for (const auto& part : request.submit().parts()) {
      const wire::JobOptions& options = part.options();
      for (const std::string& payload : part.payloads()) text += " " + payload;
      text += fmt::format(" (attempts {}, priority {}, delay {}, at {}, group '{}', key '{}')",
                          options.attempts(), options.priority(), options.delay_ms(),
                          options.has_at() ? options.at() - World::unix_start : 0, options.group(),
                          options.idempotency_key());
    }
    return text + fmt::format(", max_failures {}", request.submit().max_failures());
  }
  if (request.has_select()) {
    const wire::Select& select = request.select();
    return text + fmt::format("{} {}, {} states", wire::Select::Action_Name(select.action()),
                              select.has_job() ? std::to_string(select.job())
                                               : select.batch() + select.queue(),
                              select.states_size());
  }
  if (request.has_configure()) {
    const wire::Configure& change = request.configure();
    return text + fmt::format("{} paused {}, concurrency {}, rate {}", change.queue(),
                              change.paused(), change.concurrency(), change.rate());
  }
  if (request.has_show()) return text + fmt::format("show {}", request.show().id());
  return text + (request.has_results() ? "results of " + request.results().batch() : "status");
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
  return words(parsed<wire::Request>(message.bytes));
}

std::string describe(const producer::Outgoing& message) {
  if (message.channel == Channel::jobs) return words(parsed<wire::ToConsumer>(message.bytes));
  if (message.channel == Channel::clients) return words(parsed<wire::Reply>(message.bytes));
  return words(parsed<wire::Acknowledgement>(message.bytes));
}

}  // namespace drainq::simulation
