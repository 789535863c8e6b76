// Every kind of request and every route, against every role. Both walks fail for one that is new
// until it has its line here, and the producer refuses it until it has a rule.
#include <google/protobuf/text_format.h>

#include <cctype>
#include <map>
#include <set>
#include <string>
#include <vector>
#include <zmq.hpp>

#include "common/net/link.h"
#include "common/os/poll.h"
#include "drainq/client.pb.h"
#include "drainq/consumer.pb.h"
#include "tests/system/keyed_cluster.h"

namespace drainq::test {
namespace {

// Who may, by the initials of reader, submitter and client. A capital one needs all queues.
constexpr std::string_view who_follows = "rsc";
constexpr std::string_view who_surveys = "rc";
constexpr std::string_view who_submits = "sc";
constexpr std::string_view who_changes = "c";
constexpr std::string_view who_administers = "C";

// In `text`, "@" stands for "own" or "hidden", and "#" for the id of a job in that queue.
struct AccessRule {
  std::string text;
  std::string_view who;
  std::string deed;  // What the log says of it.
};

// What destroys comes last.
const std::vector<AccessRule> request_rules{
    {"submit {queue: '@.q' batch: 'new-@' submitter: 1}", who_submits},
    {"submit {queue: 'own.q' batch: '@-b' submitter: 1 resume: true}", who_submits},
    {"results {batch: '@-b'}", who_follows},
    {"show {id: #}", who_follows},
    {"show {id: 1 or_ids: #}", who_follows},
    {"show {queue: '@.q' key: 'k'}", who_follows},
    {"logs {id: #}", who_follows},
    {"status {batch: '@-b'}", who_follows},
    {"status {batch: '@-b' recent_failures: 9}", who_surveys},
    {"status {queue: '@.q'}", who_surveys},
    {"status {metrics: true recent_batches: 99 recent_failures: 99 tenants: true}", who_surveys},
    {"select {action: LIST}", who_surveys},
    {"select {job: #}", who_surveys},
    {"select {batch: '@-b'}", who_surveys},
    {"select {action: RETRY queue: '@.q' dry_run: true}", who_surveys},
    {"failures {}", who_surveys},
    {"failures {queue: '@.q'}", who_surveys},
    {"releases {}", who_surveys},
    {"releases {queue: '@.q'}", who_surveys},
    {"schedules {action: LIST}", who_surveys},
    {"schedules {action: LIST queue: '@.q'}", who_surveys},
    {"schedules {action: LIST owner: ''}", who_surveys},
    {"schedules {action: SHOW name: '@-s'}", who_surveys},
    {"set_schedules {remove: '@-s' dry_run: true}", who_surveys},
    {"set_schedules {set {name: '@-s' queue: 'own.q' every_ms: 1000} dry_run: true}", who_surveys},
    {"deletion {action: COUNT batch: '@-b'}", who_surveys},
    {"deletion {action: AWAIT queue: '@.q'}", who_surveys},
    // After the lists, which would show the names that these options have.
    {"submit {queue: 'own.later' batch: 'a#' submitter: 1 parts {payloads: '' options {after_jobs: "
     "#}}}",
     who_submits},
    {"submit {queue: 'own.later' batch: 'b#' submitter: 1 parts {payloads: '' options "
     "{after_batches: '@-b'}}}",
     who_submits},
    {"declare {owner: 'app' worker: 1 schedules: 's'}", who_changes},
    {"set_schedules {owner: 'app' remove: '@-s'}", who_changes},
    {"backup {}", who_administers, "began a backup"},
    {"drain {action: DRAIN consumer: 'both'}", who_administers, "drained consumer 'both'"},
    {"drain {action: AWAIT consumer: 'both'}", who_administers},
    {"drain {action: UNDO release: 'v1'}", who_administers, "undid the drain of release 'v1'"},
    {"configure {queue: '@.q' paused: true}", who_changes, "paused queue @.q"},
    {"configure {queue: '@.q' tenant: 'a\\nb' rate: 2}", who_changes,
     "limited the rate of tenant 'a\\nb' of queue @.q to 2"},
    {"configure {queue: '@.q' breaker: true}", who_changes, "turned the breaker of queue @.q on"},
    {"releases {name: 'v1' queue: '@.q' overrule: VERDICT_PROVEN}", who_changes,
     "accepted release 'v1' on queue @.q"},
    {"select {action: RETRY job: #}", who_changes, "retried job #"},
    {"signal {id: # name: 'go'}", who_submits, "sent job # the signal 'go'"},
    {"signal {queue: '@.q' key: 'k' name: 'on'}", who_submits, "sent job # the signal 'on'"},
    {"select {action: CANCEL batch: '@-b'}", who_changes, "cancelled 1 job of batch @-b"},
    {"schedules {action: PAUSE name: '@-s'}", who_changes, "paused schedule @-s"},
    {"schedules {action: RESUME name: '@-s'}", who_changes, "resumed schedule @-s"},
    {"schedules {action: RUN name: '@-s' once: 1}", who_changes, "ran schedule @-s"},
    {"set_schedules {set {name: 'new-@' queue: '@.q' cron: '0 0 * * *'}}", who_changes,
     "created schedule new-@"},
    {"set_schedules {set {name: '@-s' queue: '@.q' every_ms: 7200000}}", who_changes,
     "changed schedule @-s"},
    {"set_schedules {remove: 'new-@' remove: '@-s'}", who_changes, "removed schedule new-@"},
    {"deletion {action: BEGIN batch: '@-b'}", who_changes, "deleted batch @-b"},
    {"deletion {queue: '@.q'}", who_changes, "deleted queue @.q"},
};

// By the method and the path in openapi.json, with a query.
const std::vector<AccessRule> route_rules{
    {"GET /healthz", "anyone"},
    {"GET /readyz", "anyone"},
    {"GET /metrics", who_surveys},
    {"GET /v1/status?details=true", who_surveys},
    {"GET /v1/status?batch=@-b", who_follows},
    {"GET /v1/jobs", who_surveys},
    {"GET /v1/jobs?queue=@.q", who_surveys},
    {"GET /v1/jobs/{id}?details=true", who_follows},
    {"GET /v1/queues/{queue}/job?key=k", who_follows},
    {"GET /v1/batches", who_surveys},
    {"GET /v1/batches/{batch}", who_follows},
    {"GET /v1/batches/{batch}/results", who_follows},
    {"GET /v1/releases", who_surveys},
    {"GET /v1/failures", who_surveys},
    {"GET /v1/jobs/{id}/logs", who_follows},
    {"GET /v1/schedules", who_surveys},
    {"GET /v1/schedules/{schedule}", who_surveys},
    {"GET /v1/schedule-times?every=1h", "rsc"},  // It holds no data.
    {"POST /v1/drain?consumer=both", who_administers, "drained consumer 'both'"},
    {"POST /v1/queues/{queue}/pause", who_changes, "paused queue @.q"},
    {"POST /v1/queues/{queue}/jobs", who_submits},
    {"POST /v1/queues/{queue}/batches", who_submits},
    {"POST /v1/queues/{queue}/limit?concurrency=2", who_changes,
     "limited the concurrency of queue @.q to 2"},
    {"POST /v1/jobs/{id}/retry", who_changes, "retried job #"},
    {"POST /v1/jobs/{id}/signal?name=go", who_submits, "sent job # the signal 'go'"},
    {"POST /v1/queues/{queue}/signal?key=k&name=on", who_submits, "sent job # the signal 'on'"},
    {"POST /v1/jobs/{id}/cancel", who_changes, "cancelled job #"},
    {"POST /v1/retry?batch=@-b&state=cancelled", who_changes, "retried 1 job of batch @-b"},
    {"POST /v1/cancel?job=#", who_changes},
    {"POST /v1/queues/{queue}/resume", who_changes, "resumed queue @.q"},
    {"POST /v1/releases/accept?name=v1&queue=@.q", who_changes,
     "accepted release 'v1' on queue @.q"},
    {"POST /v1/releases/reject?name=v1&queue=@.q", who_changes,
     "rejected release 'v1' on queue @.q"},
    {"POST /v1/schedules/{schedule}/set?queue=@.q&every=2h", who_changes, "changed schedule @-s"},
    {"POST /v1/schedules/{schedule}/pause", who_changes, "paused schedule @-s"},
    {"POST /v1/schedules/{schedule}/resume", who_changes, "resumed schedule @-s"},
    {"POST /v1/schedules/{schedule}/run", who_changes, "ran schedule @-s"},
    {"POST /v1/schedules/{schedule}/remove", who_changes, "removed schedule @-s"},
    {"POST /v1/batches/{batch}/delete?yes=true", who_changes, "deleted batch @-b"},
    {"POST /v1/queues/{queue}/delete?yes=true", who_changes, "deleted queue @.q"},
};

std::string for_side(std::string text, const std::string& side) {
  const std::vector<std::pair<std::string, std::string>> words{{"{queue}", "@.q"},
                                                               {"{batch}", "@-b"},
                                                               {"{schedule}", "@-s"},
                                                               {"{id}", "#"},
                                                               {"#", side == "own" ? "1" : "2"},
                                                               {"@", side}};
  for (const auto& [word, meaning] : words) {
    for (auto at = text.find(word); at != std::string::npos; at = text.find(word, at)) {
      text.replace(at, word.size(), meaning);
    }
  }
  return text;
}

struct KeyHolder {
  std::string role;
  bool limited = false;

  [[nodiscard]] std::string name() const { return role + (limited ? "-own" : "-all"); }

  [[nodiscard]] bool may(const AccessRule& rule, const std::string& side) const {
    if (rule.who == who_administers) return role == "client" && !limited;
    const bool names_a_side = for_side(rule.text, "own") != for_side(rule.text, "hidden");
    return contains(rule.who, role.substr(0, 1)) && !(limited && names_a_side && side == "hidden");
  }
};

// The one that may change everything comes last, so that the others find everything in place.
const std::vector<KeyHolder> key_holders{{"reader", true},     {"submitter", true},
                                         {"client", true},     {"reader", false},
                                         {"submitter", false}, {"client", false}};

template <class Answer>
Answer exchange_on(Link& link, const google::protobuf::MessageLite& message) {
  link.send(message);
  Answer answer;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!link.receive(answer)) {
    if (std::chrono::steady_clock::now() > deadline) FAIL("no answer");
    auto items = link.poll_items();
    drainq::poll(items, std::chrono::milliseconds{100});
    while (link.next_event()) {
    }
  }
  return answer;
}

// The queues own.q and hidden.q each have a batch with a failed job, a schedule and a release. One
// consumer serves both, and another only the second.
class TwoSides : public KeyedCluster {
 public:
  explicit TwoSides(const Args& kind = {}) {
    for (const KeyHolder& holder : key_holders) {
      keygen(join({"--add", holder.name(), "--role", holder.role, "--queues",
                   holder.limited ? "own.*" : "*"},
                  kind));
    }
    keygen({"--add", "worker", "--role", "consumer", "--queues", "own.*"});
    serve();
    start_shell_consumer("own.q,hidden.q", "echo $1 >&2; false",
                         join({"--name", "both", "--release", "v1"}, key("consumer")));
    start_consumer(join({"hidden.other", "--echo", "--name", "hidden"}, key("consumer")));
    for (const std::string side : {"own", "hidden"}) {
      wait_for_results(submit(side + ".q", {side, "--batch", side + "-b", "--attempts", "1",
                                            "--idempotency-key", "k"}));
    }
    for (const std::string side : {"own", "hidden"}) {
      REQUIRE(
          drainq({"schedule", "set", side + "-s", "--queue", side + ".q", "--every", "1h", side})
              .exit == 0);
    }
    wait_for_consumers(2);
  }

  Link& link(const std::string& name, Channel channel = Channel::clients) {
    const Role role = channel == Channel::clients ? Role::client : Role::consumer;
    return links_
        .try_emplace({name, channel}, context_, ports.address().at(channel),
                     load_credentials(dir / ("keys/" + name + ".key"), role))
        .first->second;
  }

  void forget_links() { links_.clear(); }

  wire::Reply ask(const std::string& name, const std::string& text) {
    wire::Request request;
    REQUIRE(google::protobuf::TextFormat::ParseFromString("version: 1 id: 1 " + text, &request));
    return exchange_on<wire::Reply>(link(name), request);
  }

  // Each change is made first by the limited client on its own side, or else by the other.
  void check_deed(const std::string& kind, const AccessRule& rule) {
    if (rule.deed.empty()) return;
    if (rule.who != who_administers) {
      producer().wait_for_log(kind + " 'client-own' " + for_side(rule.deed, "own"));
    }
    producer().wait_for_log(kind + " 'client-all' " + for_side(rule.deed, "hidden"));
  }

 private:
  zmq::context_t context_;
  std::map<std::pair<std::string, Channel>, Link> links_;
};

// "select", and also "select CANCEL" for a kind that has actions.
std::set<std::string> kinds_in(const google::protobuf::FieldDescriptor& kind,
                               const wire::Request* request = nullptr) {
  const std::string name{std::string_view{kind.name()}};
  std::set<std::string> names{name};
  const auto* action = kind.message_type()->FindFieldByName("action");
  for (int i = 0; action != nullptr && i < action->enum_type()->value_count(); ++i) {
    const auto* value = action->enum_type()->value(i);
    if (request != nullptr) {
      const auto& body = wire::Request::GetReflection()->GetMessage(*request, &kind);
      if (body.GetReflection()->GetEnum(body, action) != value) continue;
    }
    names.insert(name + " " + std::string{value->name()});
  }
  return names;
}

}  // namespace

TEST_CASE("every kind of request is allowed to the roles and queues of its rule alone",
          "[access]") {
  const auto* body = wire::Request::descriptor()->FindOneofByName("body");
  std::set<std::string> without_rule;
  for (int i = 0; i < body->field_count(); ++i) without_rule.merge(kinds_in(*body->field(i)));

  TwoSides cluster;
  for (const AccessRule& rule : request_rules) {
    wire::Request parsed;
    REQUIRE(google::protobuf::TextFormat::ParseFromString(for_side(rule.text, "own"), &parsed));
    const auto* kind = wire::Request::GetReflection()->GetOneofFieldDescriptor(parsed, body);
    for (const std::string& name : kinds_in(*kind, &parsed)) without_rule.erase(name);

    for (const KeyHolder& holder : key_holders) {
      for (const std::string side : {"hidden", "own"}) {
        const std::string text = for_side(rule.text, side);
        const wire::Reply reply = cluster.ask(holder.name(), text);
        INFO(holder.name() << " asks " << text << " and gets " << reply.ShortDebugString());
        const auto reason = reply.refusal().reason();
        if (holder.may(rule, side)) {
          CHECK((reason != wire::Refusal::FORBIDDEN && reason != wire::Refusal::INVALID));
        } else {
          CHECK(reason == wire::Refusal::FORBIDDEN);
        }
        const std::string secret = contains(text, "hidden") ? "hidden.q" : "hidden";
        if (holder.limited && !contains(text, secret)) {
          CHECK_FALSE(contains(reply.SerializeAsString(), secret));
        }
      }
    }
    cluster.check_deed("key", rule);
  }
  CAPTURE(without_rule);
  CHECK(without_rule.empty());
}

TEST_CASE("every route is allowed to the roles and queues of its rule alone", "[access]") {
  TwoSides cluster{{"--token"}};
  std::set<std::string> without_rule;
  std::set<std::string> said_to_forbid;
  std::set<std::string> seen_to_forbid;
  const Json api = cluster.http("GET /openapi.json", {}).json();
  for (const auto& [path, operations] : api.at("paths").items()) {
    for (const auto& [method, operation] : operations.items()) {
      std::string route = method;
      for (char& letter : route) letter = static_cast<char>(std::toupper(letter));
      without_rule.insert(route.append(" ").append(path));
      if (operation.at("responses").contains("403")) said_to_forbid.insert(route);
    }
  }

  for (const AccessRule& rule : route_rules) {
    const std::string name = rule.text.substr(0, rule.text.find('?'));
    without_rule.erase(name);
    const bool open = rule.who == "anyone";
    CHECK(cluster.http(for_side(rule.text, "own"), {}).status == (open ? 200 : 401));
    if (open) continue;
    for (const KeyHolder& holder : key_holders) {
      for (const std::string side : {"hidden", "own"}) {
        const std::string route = for_side(rule.text, side);
        const HttpReply reply = cluster.http(route, cluster.bearer(holder.name()));
        INFO(holder.name() << " asks " << route << " and gets " << reply.status << reply.body);
        if (holder.may(rule, side)) {
          // The limited client has been there first.
          const bool gone = holder.name() == "client-all" && side == "own" && reply.status == 404;
          CHECK((reply.status / 100 == 2 || gone));
        } else {
          CHECK(reply.status == 403);
          seen_to_forbid.insert(name);
        }
        const std::string secret = contains(route, "hidden") ? "hidden.q" : "hidden";
        if (holder.limited && !contains(route, secret)) CHECK_FALSE(contains(reply.body, secret));
      }
    }
    cluster.check_deed("token", rule);
  }
  CAPTURE(without_rule);
  CHECK(without_rule.empty());
  CHECK(seen_to_forbid == said_to_forbid);
}

TEST_CASE("what spans queues covers all of a key's own, and no other", "[access]") {
  TwoSides cluster;
  const auto own = [&](const std::string& text) { return cluster.ask("client-own", text); };
  const auto status = own("status {recent_batches: 9 recent_failures: 9}").status();
  CHECK(status.queues_size() == 1);
  CHECK(status.consumers_size() == 1);
  CHECK(status.batches_size() == 1);
  CHECK(status.failures_size() == 1);
  CHECK(status.releases_size() == 1);
  CHECK(own("select {}").selected().jobs_size() == 1);
  CHECK(own("select {dry_run: true match {payload: 'hidden'}}").selected().matched() == 0);
  CHECK(own("schedules {}").schedules().schedules_size() == 1);
  const auto failures = own("failures {}").failures();
  CHECK(failures.groups_size() == 1);
  CHECK(failures.others() == 0);
  CHECK(own("select {within: '*'}").refusal().reason() == wire::Refusal::INVALID);

  for (const auto* queue : {"own.q", "hidden.q"})
    REQUIRE(cluster.drainq({"pause", queue}).exit == 0);
  CHECK(own("select {action: RETRY}").selected().matched() == 1);
  CHECK(cluster.show(2).at("state") == "failed");
  REQUIRE(cluster.drainq({"retry", "--job", "2"}).exit == 0);
  CHECK(own("select {action: CANCEL}").selected().matched() == 1);
  CHECK(cluster.show(2).at("state") == "waiting");

  CHECK(own("releases {name: 'v1' overrule: VERDICT_REJECTED}").releases().releases_size() == 1);
  CHECK(cluster.ask("client", "releases {queue: 'hidden.q'}").releases().releases(0).verdict() ==
        wire::VERDICT_PROVEN);
}

TEST_CASE("the log says which filters a key's retry or cancel had", "[access]") {
  TwoSides cluster;
  REQUIRE(cluster.drainq({"pause", "own.q"}).exit == 0);
  const auto cause = Json::parse(cluster.drainq({"failures", "--queue", "own.q", "--json"}).out)
                         .at("cause")
                         .get<std::string>();
  REQUIRE(cluster.drainq({"retry", "--cause", cause, "--consumer", "both"}).exit == 0);
  cluster.producer().wait_for_log("key 'client' retried 1 job of any of its queues (cause " +
                                  cause + ", consumer 'both')");

  cluster.submit("own.q", {"a\nb", "--tenant", "acme"});
  cluster.ask("client-own",
              "select {action: CANCEL queue: 'own.q' states: STATE_WAITING since: 1000 "
              "match {payload: 'a\\nb' tenant: 'acme'}}");
  cluster.producer().wait_for_log(
      "key 'client-own' cancelled 1 job of queue own.q (state waiting, since "
      "1970-01-01T00:00:01.000Z, payload 'a\\nb', tenant 'acme')");
}

TEST_CASE("a cancel in many steps keeps to the key's queues, through a restart", "[access]") {
  TwoSides cluster;
  constexpr int count = 20'000;
  for (const auto* queue : {"own.many", "hidden.many", "own.more"}) {
    cluster.submit(queue, {}, numbered_lines(1, count));
  }
  wire::Selected step = cluster.ask("client-own", "select {action: CANCEL}").selected();
  REQUIRE_FALSE(step.complete());
  cluster.restart_producer();
  cluster.forget_links();
  while (!step.complete()) {
    const wire::Reply reply = cluster.ask(
        "client-own", "select {action: CANCEL cursor: " + std::to_string(step.cursor()) +
                          " last_job: " + std::to_string(step.last_job()) + "}");
    REQUIRE(reply.has_selected());
    step = reply.selected();
  }
  CHECK(cluster.queue("own.many").at("cancelled") == count);
  CHECK(cluster.queue("own.more").at("cancelled") == count);
  CHECK(cluster.queue("hidden.many").at("waiting") == count);
}

TEST_CASE("a job's neighbours in other queues are left out", "[access]") {
  TwoSides cluster;
  cluster.submit("own.later", {"x", "--after-job", "1", "--after-job", "2", "--when", "ended"});
  cluster.submit("hidden.later", {"x", "--after-job", "3"});
  const auto all = cluster.ask("client", "show {id: 3}").job();
  REQUIRE(all.prerequisites().first_size() == 2);
  REQUIRE(all.dependents().first_size() == 1);

  const auto seen = cluster.ask("reader-own", "show {id: 3}").job();
  CHECK(seen.prerequisites().first_size() == 1);
  CHECK(seen.dependents().first_size() == 0);
  CHECK_FALSE(contains(seen.SerializeAsString(), "hidden"));
}

TEST_CASE("a submitter's status has its batch, and nothing of other work", "[access]") {
  TwoSides cluster;
  REQUIRE(cluster.ask("client", "configure {queue: 'own.q' tenant: 'acme' rate: 2}").has_queue());
  cluster.submit("own.q", {"x", "--delay", "1h"});
  REQUIRE(cluster.drainq({"pause", "hidden.q"}).exit == 0);
  REQUIRE(cluster.drainq({"schedule", "run", "hidden-s"}).exit == 0);
  REQUIRE(cluster.drainq({"cancel", "--queue", "hidden.q", "--yes"}).exit == 0);
  const std::string question = "status {batch: 'own-b' tenants: true metrics: true}";
  const wire::StatusReport all = cluster.ask("reader-all", question).status();
  REQUIRE(all.consumers_size() == 1);
  REQUIRE(all.overdue_schedules_size() == 1);
  REQUIRE(contains(all.SerializeAsString(), "acme"));
  REQUIRE_FALSE(all.queues(0).last_error().empty());

  for (const auto* name : {"submitter-all", "submitter-own"}) {
    wire::StatusReport seen = cluster.ask(name, question).status();
    CHECK(seen.batches(0).counts().failed() == 1);
    CHECK(seen.queues(0).blocked_by() == all.queues(0).blocked_by());
    CHECK(seen.queues(0).tenants().empty());
    CHECK(seen.queues(0).last_error().empty());
    CHECK_FALSE(seen.queues(0).has_metrics());
    seen.clear_batches();
    seen.clear_queues();
    seen.clear_store();
    CHECK(seen.ShortDebugString().empty());
  }
}

TEST_CASE("a schedule list's cursor names no other queue's, and outlasts a restart", "[access]") {
  const bool restarts = GENERATE(false, true);
  TwoSides cluster;
  // More than two pages of them lie between the key's own two.
  for (int first = 0; first < 2100; first += 100) {
    std::string specs = "set {name: 'a-own' queue: 'own.q' every_ms: 3600000}";
    for (int i = first; i < first + 99; ++i) {
      specs += "set {name: 'hidden-" + std::to_string(i) + "' queue: 'hidden.q' every_ms: 3600000}";
    }
    REQUIRE(cluster.ask("client", "set_schedules {" + specs + "}").has_schedules());
  }
  std::vector<std::string> names;
  std::string cursor;
  int pages = 0;
  do {
    const wire::Reply reply = cluster.ask("reader-own", "schedules {cursor: '" + cursor + "'}");
    REQUIRE_FALSE(contains(reply.SerializeAsString(), "hidden"));
    for (const auto& each : reply.schedules().schedules()) names.push_back(each.spec().name());
    cursor = reply.schedules().cursor();
    if (++pages == 2 && restarts) {
      cluster.restart_producer();
      cluster.forget_links();
    }
  } while (!cursor.empty() && pages < 100);
  CHECK(pages > 2);
  CHECK(names == std::vector<std::string>{"a-own", "own-s"});
}

TEST_CASE("a session is its key's alone, also after a restart", "[access]") {
  TwoSides cluster;
  Gate gate;
  auto& busy =
      cluster.start_shell_consumer("own.more", gate.pass() + "echo real", cluster.key("consumer"));
  const auto batch = cluster.submit("own.more", {"x"});
  gate.wait_for_arrivals(1);
  const auto session_on = [&](const std::string& queue) {
    return cluster.ask("client", "status {queue: '" + queue + "'}").status().consumers(0).session();
  };
  const auto check_refused = [&](std::uint64_t session) {
    wire::FromConsumer hello;
    hello.set_version(wire::VERSION_CURRENT);
    hello.set_session(session);
    hello.set_handshake(99);
    hello.mutable_hello()->add_queues("own.more");
    const auto answer = exchange_on<wire::ToConsumer>(cluster.link("worker", Channel::jobs), hello);
    CHECK(contains(answer.refusal().message(), "another key's"));
  };
  const std::uint64_t session = session_on("own.more");
  check_refused(session_on("hidden.other"));  // It holds no job.
  check_refused(session);

  busy.signal(SIGSTOP);  // So that only its lease can tell whose the session is.
  cluster.restart_producer();
  cluster.forget_links();
  check_refused(session);
  wire::Reports reports;
  reports.set_version(wire::VERSION_CURRENT);
  reports.set_session(session);
  reports.add_reports()->mutable_run()->set_end(wire::Run::SUCCEEDED);
  CHECK(exchange_on<wire::Acknowledgement>(cluster.link("worker", Channel::results), reports)
            .refusal()
            .reason() == wire::Refusal::FORBIDDEN);

  busy.signal(SIGCONT);
  gate.open();
  CHECK(cluster.wait_for_results(batch).at(0).at("output") == "real\n");
}

TEST_CASE("a consumer's key takes, and reports on, jobs of its queues alone", "[access]") {
  TwoSides cluster;
  cluster.start_consumer(join({"own.more", "--echo"}, cluster.key("worker")));
  CHECK(cluster.drainq(join({"submit", "own.more", "x", "--wait"}, cluster.key("submitter-own")))
            .out == "x");
  cluster.start_consumer(join({"own.more,hidden.more", "--echo"}, cluster.key("worker")))
      .wait_for_log("it is not for the queue 'hidden.more'");

  // Nor by giving the session of one that holds such a job.
  Gate gate;
  cluster.start_shell_consumer("hidden.more", gate.pass() + "echo real", cluster.key("consumer"));
  const auto batch = cluster.submit("hidden.more", {"x"});
  gate.wait_for_arrivals(1);
  const auto holders = cluster.ask("client", "status {queue: 'hidden.more'}").status().consumers();
  REQUIRE(holders.size() == 1);

  wire::FromConsumer hello;
  hello.set_version(wire::VERSION_CURRENT);
  hello.set_session(holders[0].session());
  hello.set_handshake(99);
  hello.mutable_hello()->add_queues("own.more");
  CHECK(exchange_on<wire::ToConsumer>(cluster.link("worker", Channel::jobs), hello)
            .refusal()
            .reason() == wire::Refusal::FORBIDDEN);
  // However often a consumer asks, the log has each reason once.
  hello.mutable_hello()->add_queues("hidden.more");
  REQUIRE(
      exchange_on<wire::ToConsumer>(cluster.link("worker", Channel::jobs), hello).has_refusal());
  REQUIRE(cluster.drainq({"pause", "own.q"}).exit == 0);
  cluster.producer().wait_for_log("paused queue own.q");
  const std::string said = cluster.producer().err();
  const std::string refusal = "refused key 'worker': it is not for the queue 'hidden.more'";
  CHECK(contains(said, refusal));
  CHECK(said.find(refusal) == said.rfind(refusal));

  wire::Reports reports;
  reports.set_version(wire::VERSION_CURRENT);
  reports.set_session(holders[0].session());
  reports.add_reports()->mutable_run()->set_end(wire::Run::SUCCEEDED);
  CHECK(exchange_on<wire::Acknowledgement>(cluster.link("worker", Channel::results), reports)
            .refusal()
            .reason() == wire::Refusal::FORBIDDEN);
  gate.open();
  CHECK(cluster.wait_for_results(batch).at(0).at("output") == "real\n");
}

}  // namespace drainq::test
