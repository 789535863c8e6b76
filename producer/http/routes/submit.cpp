#include <spdlog/fmt/compile.h>
#include <spdlog/fmt/fmt.h>
#include <xxhash.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "common/text/text.h"
#include "common/text/traceparent.h"
#include "producer/client/dry_run.h"
#include "producer/client/packer.h"
#include "producer/format/input_parser.h"
#include "producer/format/job_options.h"
#include "producer/http/route.h"

namespace drainq::producer::http {
namespace {

wire::JobOptions options_of(const Request& request) {
  wire::JobOptions options;
  for (const auto& [name, value] : request.query) {
    if (name != "batch" && name != "max_failures") format::set_job_option(options, name, value);
  }
  if (const auto key = request.header("Idempotency-Key")) {
    if (request.parameter("idempotency_key").value_or(*key) != *key) {
      throw UsageError{"the Idempotency-Key header and the idempotency_key parameter differ"};
    }
    format::set_job_option(options, "idempotency_key", *key);
  }
  // As W3C Trace Context asks, one that is malformed is ignored.
  if (const auto trace = request.header("traceparent");
      trace && is_traceparent(*trace) && options.traceparent().empty()) {
    options.set_traceparent(std::string{*trace});
  }
  return options;
}

// The job records of a body, a Submit's worth at a time.
class Records {
 public:
  Records(std::string_view body, const wire::JobOptions& defaults)
      : rest_(body), defaults_(defaults), parser_(format::InputFormat::records, false, defaults) {}

  // Sets the parts, the first index and `last`. Throws a UsageError that names the line.
  void fill(wire::Submit& submit) {
    client::Packer packer;
    while (!packer.is_full() && !submit.last()) {
      if (const auto entry = next()) {
        packer.add(entry->payload, defaults_, entry->options, entry->options->SerializeAsString());
      } else {
        submit.set_last(true);
      }
    }
    submit.mutable_parts()->Swap(&packer.parts);
    submit.set_first_index(std::exchange(taken_, taken_ + packer.inputs));
  }

  // Adds those that have prerequisites. Returns whether more may follow.
  bool fill(client::DryRun& dry_run) {
    while (!dry_run.is_full()) {
      const auto entry = next();
      if (!entry) return false;
      wire::JobOptions options = format::merged_job_options(defaults_, entry->options);
      if (options.after_jobs_size() + options.after_batches_size() > 0) {
        dry_run.add(std::move(options), entry->line);
      }
    }
    return true;
  }

 private:
  std::optional<format::Entry> next() {
    for (;;) {
      if (const auto entry = parser_.next(); entry || parser_.at_end()) return entry;
      const std::string_view block = rest_.substr(0, small_body_bytes);
      rest_.remove_prefix(block.size());
      block.empty() ? parser_.close() : parser_.feed(block);
    }
  }

  std::string_view rest_;
  const wire::JobOptions& defaults_;
  format::InputParser parser_;
  std::uint64_t taken_ = 0;
};

// Throws for the first record that is malformed, or that the producer would refuse. As a stranger
// to the batch, it finds no fault with the records of a request that is being repeated.
Task<> check_records(Backend& backend, const Request& request, std::string_view body,
                     const wire::JobOptions& defaults, wire::Submit head) {
  head.set_submitter(backend.new_id());
  Records records{body, defaults};
  for (bool more = true; more;) {
    client::DryRun dry_run{head};
    const auto fill = [&] { more = records.fill(dry_run); };
    co_await backend.compute(body.size(), std::ref(fill));
    Code code = Code::bad_request;
    while (auto question = dry_run.question()) {
      try {
        co_await backend.ask(request, request_of(std::move(*question)));
        dry_run.hear({});
      } catch (const Refused& refusal) {
        if (refusal.code() == Code::unavailable) throw;
        if (!dry_run.hear(refusal.what())) code = refusal.code();
      }
    }
    if (const auto fault = dry_run.fault()) {
      throw Refused{code, fmt::format("line {}: {}", fault->line, fault->cause)};
    }
  }
}

Task<Response> submit_job(Backend& backend, Request& request) {
  check_name("queue", request.subject);
  wire::Request question;
  wire::Submit& submit = *question.mutable_submit();
  submit.set_queue(std::string{request.subject});
  submit.set_submitter(backend.new_id());
  submit.set_batch(fmt::format(FMT_COMPILE("http-{:016x}"), submit.submitter()));
  submit.set_last(true);
  submit.set_sent_once(true);
  wire::Submit::Part& part = *submit.add_parts();
  *part.mutable_options() = options_of(request);
  std::string payload = co_await backend.read_body(
      request, "a payload has {} MiB at most; store the data elsewhere and submit its address");
  part.add_payloads(std::move(payload));

  const wire::Reply reply = co_await backend.ask(request, std::move(question));
  const wire::Submitted& stored = reply.submitted();
  // An answer::Submitted, by hand because it is written for each job.
  Response response{.code = Code::created};
  std::string duplicate = "false";
  if (stored.duplicates() > 0) {
    response.code = Code::ok;
    duplicate = fmt::format(R"(true,"state":"{}")", format::name_of(stored.state()));
  }
  response.body = fmt::format(FMT_COMPILE("{{\"id\":{},\"batch\":\"{}\",\"duplicate\":{}}}\n"),
                              stored.id(), stored.batch(), duplicate);
  // The address is relative, so that it holds behind a proxy that adds a prefix.
  response.headers = fmt::format(FMT_COMPILE("Location: ../../jobs/{}\r\n"), stored.id());
  co_return response;
}

Task<Response> submit_batch(Backend& backend, Request& request) {
  const wire::JobOptions defaults = options_of(request);
  if (!defaults.idempotency_key().empty()) {
    throw UsageError{
        "an idempotency key is for one job: give each record its own, or name the batch with "
        "`batch`, which makes the request safe to repeat"};
  }
  wire::Submit common;
  common.set_queue(std::string{request.subject});
  common.set_batch(std::string{
      request.parameter("batch").value_or(fmt::format("http-{:016x}", backend.new_id()))});
  common.set_max_failures(
      parse_number("max_failures", request.parameter("max_failures").value_or("0")));
  check_name("queue", common.queue());
  check_name("batch", common.batch());
  const std::string body = co_await backend.read_body(
      request, "the records have {} MiB at most; send several batches, or use `drainq submit`");

  // Nothing is stored unless every record is good. The same request makes the same submitter, so to
  // the core its repetition is a resend: it adds only what is missing.
  co_await check_records(backend, request, body, defaults, common);
  const auto identify = [&] {
    wire::JobOptions lasting = defaults;
    lasting.clear_traceparent();  // A repetition has another.
    const std::string settings = common.SerializeAsString() + lasting.SerializeAsString();
    const auto seed = XXH3_64bits(settings.data(), settings.size());
    common.set_submitter(XXH3_64bits_withSeed(body.data(), body.size(), seed) | 1U);
  };
  co_await backend.compute(body.size(), std::ref(identify));

  Records records{body, defaults};
  wire::Reply reply;
  for (bool last = false; !last;) {
    wire::Submit submit = common;
    const auto fill = [&] { records.fill(submit); };
    co_await backend.compute(body.size(), std::ref(fill));
    last = submit.last();
    const std::uint64_t before = submit.first_index();
    try {
      reply = co_await backend.ask(request, request_of(std::move(submit)));
      if (reply.submitted().consumed() < before) {
        throw Refused{Code::unavailable, "the producer no longer has the batch's first jobs"};
      }
    } catch (const Refused& refusal) {
      if (refusal.code() == Code::conflict) {
        throw Refused{Code::conflict,
                      fmt::format("the batch '{}' exists, and was not made by a request like this "
                                  "one: choose another name",
                                  common.batch())};
      }
      if (refusal.code() != Code::unavailable) throw;
      throw Refused{Code::unavailable,
                    fmt::format("{}. To store the rest and nothing twice, repeat the request with "
                                "batch={}",
                                refusal.what(), common.batch())};
    }
  }

  const wire::Submitted& stored = reply.submitted();
  answer::BatchSubmitted told;
  told.set_batch(stored.batch());
  told.set_accepted(stored.consumed() - stored.duplicates());
  told.set_duplicates(stored.duplicates());
  if (stored.consumed() == 1) told.set_id(stored.id());
  Response response = json_response(told);
  response.code = Code::created;
  response.headers = fmt::format("Location: ../../batches/{}\r\n", stored.batch());
  co_return response;
}

}  // namespace

Routes submit_routes() {
  Parameters options = job_option_parameters(false);
  options.push_back({.name = "traceparent",
                     .help = "As the parameter, but ignored if it is malformed",
                     .in = "header"});
  const Parameters for_job =
      options + Parameters{{.name = "Idempotency-Key",
                            .kind = Kind::key,
                            .help = "While the queue keeps a job with this key, that job is "
                                    "returned and nothing is added",
                            .in = "header"}};
  std::erase_if(options, [](const Parameter& each) { return each.name == "idempotency_key"; });
  const Parameters for_batch{
      {"batch", Kind::name,
       "Its name. The same request may then be repeated, and adds only what is missing"},
      {"max_failures", Kind::number, "Cancel the rest once this many jobs have failed"}};
  return {
      {.address = "POST /v1/queues/{queue}/jobs",
       .name = "submitJob",
       .summary = "Store one job, as a batch of its own",
       .details = "It answers once the job is synced to disk.",
       .parameters = for_job,
       .body = "The payload, byte for byte, whatever its type. 16 MiB at most.",
       .handler = submit_job,
       .answer = answer::Submitted::descriptor(),
       .codes = {Code::ok, Code::created, Code::not_found, Code::conflict}},
      {.address = "POST /v1/queues/{queue}/batches",
       .name = "submitBatch",
       .summary = "Store job records as one batch",
       .details = "It answers once every job is synced to disk.",
       .parameters = for_batch + options,
       .body = "A JSON object on each line, with `payload` or `payload_base64` and any job "
               "options, which override the query's. 16 MiB at most.",
       .handler = submit_batch,
       .answer = answer::BatchSubmitted::descriptor(),
       .codes = {Code::created, Code::not_found, Code::conflict}},
  };
}

}  // namespace drainq::producer::http
