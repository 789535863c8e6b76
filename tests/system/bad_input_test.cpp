#include <csignal>
#include <cstdint>
#include <functional>
#include <limits>
#include <random>
#include <string>
#include <vector>
#include <zmq.hpp>

#include "common/limits.h"
#include "common/net/link.h"
#include "drainq/client.pb.h"
#include "drainq/consumer.pb.h"
#include "tests/support/catch.h"
#include "tests/support/cluster.h"

namespace drainq::test {
namespace {

using Frames = std::vector<std::string>;

constexpr std::uint32_t future_version = 99;
constexpr std::uint64_t absurd = std::numeric_limits<std::uint64_t>::max();

// A DEALER that connects or a ROUTER that binds, and sends whatever it is given.
class RawSocket {
 public:
  // What is not read backs up in the sender, beyond `read_ahead` messages.
  RawSocket(zmq::socket_type type, const Address& address, int read_ahead = 1)
      : socket_(context_, type) {
    socket_.set(zmq::sockopt::linger, 0);
    socket_.set(zmq::sockopt::rcvhwm, read_ahead);
    if (type == zmq::socket_type::router) {
      socket_.bind(address.endpoint());
    } else {
      socket_.connect(address.endpoint());
    }
  }

  // A ROUTER sends to the peer that it last heard from.
  void send(const Frames& frames) {
    if (!peer_.empty()) socket_.send(zmq::buffer(peer_), zmq::send_flags::sndmore);
    for (const std::string& frame : frames) {
      const bool last = &frame == &frames.back();
      socket_.send(zmq::buffer(frame), last ? zmq::send_flags::none : zmq::send_flags::sndmore);
    }
  }
  void send(const google::protobuf::MessageLite& message) { send({message.SerializeAsString()}); }

  bool receive(google::protobuf::MessageLite& message) {
    zmq::message_t frame;
    if (!socket_.recv(frame, zmq::recv_flags::dontwait)) return false;
    if (frame.more()) {
      peer_ = frame.to_string();
      REQUIRE(socket_.recv(frame));
    }
    REQUIRE(message.ParseFromString(frame.to_string()));
    return true;
  }

  // Skips messages until one is `wanted`.
  template <class Message>
  Message await(const std::function<bool(const Message&)>& wanted = {}) {
    Message message;
    REQUIRE(eventually([&] {
      while (receive(message)) {
        if (!wanted || wanted(message)) return true;
      }
      return false;
    }));
    return message;
  }

 private:
  zmq::context_t context_;
  zmq::socket_t socket_;
  std::string peer_;
};

RawSocket raw_peer(const Cluster& cluster, Channel channel) {
  return {zmq::socket_type::dealer, cluster.ports.address().at(channel)};
}

RawSocket mock_producer(const Cluster& cluster, Channel channel) {
  return {zmq::socket_type::router, cluster.ports.address().at(channel)};
}

template <class Message>
Message versioned(std::uint32_t version = wire::VERSION_CURRENT) {
  Message message;
  message.set_version(version);
  return message;
}

std::string nested_field(int number, const std::string& content) {
  std::string bytes{static_cast<char>((number << 3) | 2)};
  std::size_t size = content.size();
  for (; size >= 0x80; size >>= 7U) bytes += static_cast<char>(size | 0x80U);
  return bytes + static_cast<char>(size) + content;
}

// `header`, and then as many empty items as fit in a frame, in the field that `path` leads to.
std::string swarm(const google::protobuf::MessageLite& header, std::vector<int> path) {
  std::string bytes = nested_field(path.back(), "");
  constexpr std::size_t size = limits::message_bytes - limits::kib;
  while (bytes.size() < size) bytes += bytes.substr(0, size - bytes.size());
  for (path.pop_back(); !path.empty(); path.pop_back()) bytes = nested_field(path.back(), bytes);
  return header.SerializeAsString() + bytes;
}

// Garbage, and mangled forms of a good message.
void send_junk(RawSocket& socket, const google::protobuf::MessageLite& good) {
  const std::string bytes = good.SerializeAsString();
  socket.send(Frames{""});
  socket.send(Frames{"GET / HTTP/1.1\r\n\r\n"});
  socket.send(Frames{std::string(100'000, '\x7b')});  // Groups inside groups.
  socket.send(Frames{"\x08\x01"});                    // A version and no body.
  socket.send(Frames{bytes.substr(0, bytes.size() - 1)});
  socket.send(Frames{bytes, bytes});
  socket.send(Frames{"", bytes});
  socket.send(Frames(1000, "x"));
  std::mt19937 random(1);
  for (std::size_t size = 1; size < 100; ++size) {
    std::string noise(size, '\0');
    for (char& byte : noise) byte = static_cast<char>(random());
    socket.send(Frames{noise});
  }
}

ProcessOptions with_capped_memory() {
  if (sanitized) return {};
  return {.limits = {{RLIMIT_DATA, 400 * limits::mib}}};
}

void check_did_not_balloon(Process& process) {
  if (!sanitized) CHECK(process.peak_memory() < 200 * limits::mib);
}

wire::FromConsumer raw_hello(std::uint64_t handshake) {
  auto message = versioned<wire::FromConsumer>();
  message.set_session(77);
  message.set_handshake(handshake);
  message.mutable_hello()->set_name("intruder");
  message.mutable_hello()->add_queues("other");
  message.mutable_hello()->set_slots(1);
  return message;
}

wire::Reports raw_reports() {
  auto reports = versioned<wire::Reports>();
  reports.set_session(77);
  reports.set_first_number(1);
  return reports;
}

wire::Request raw_submit() {
  auto request = versioned<wire::Request>();
  request.set_id(1);
  request.mutable_submit()->set_queue("q");
  request.mutable_submit()->set_batch("junk");
  request.mutable_submit()->set_submitter(1);
  request.mutable_submit()->add_parts()->add_payloads("junk");
  return request;
}

// A producer, and a well-behaved consumer in the middle of a job.
class Bystanders {
 public:
  Bystanders() {
    cluster.start_producer({}, with_capped_memory());
    cluster.start_shell_consumer("q",
                                 "echo $DRAINQ_LEASE >> leases; " + gate_.pass() + "echo got $1");
    batch_ = cluster.submit("q", {}, "a\nb\n");
    gate_.wait_for_arrivals(1);
  }

  void check_unharmed() {
    gate_.open();
    const auto results = cluster.wait_for_results(batch_);
    REQUIRE(results.size() == 2);
    CHECK(results[0]["output"] == "got a\n");
    CHECK(results[0]["attempts"] == 1);
    CHECK(results[1]["output"] == "got b\n");
    CHECK(cluster.queue("q")["succeeded"] == 2);
    CHECK(gate_.arrivals() == 2);
    check_did_not_balloon(cluster.producer());
    CHECK(cluster.producer().stop() == 0);
  }

  Cluster cluster;

 private:
  Gate gate_;
  std::string batch_;
};

// A connection's messages are read in order, so this also waits until the earlier ones have been.
template <class Question, class Answer>
void check_future_version_is_refused(RawSocket& socket) {
  socket.send(versioned<Question>(future_version));
  const auto answer = socket.await<Answer>([](const Answer& each) {
    return contains(each.refusal().message(), std::to_string(future_version)) &&
           each.refusal().reason() == wire::Refusal::WRONG_VERSION;
  });
  CHECK(answer.version() == wire::VERSION_CURRENT);
}

wire::Refusal future_refusal() {
  wire::Refusal refusal;
  refusal.set_reason(wire::Refusal::WRONG_VERSION);
  refusal.set_message("this producer speaks version 99\x1b[2J");
  return refusal;
}

}  // namespace

TEST_CASE("junk on the producer's sockets harms nobody, and a wrong version is refused") {
  Bystanders bystanders;

  auto clients = raw_peer(bystanders.cluster, Channel::clients);
  send_junk(clients, raw_submit());
  for (const auto& path : {std::vector{4, 5}, {4, 5, 2}}) {
    clients.send({swarm(raw_submit(), path)});
    check_future_version_is_refused<wire::Request, wire::Reply>(clients);
  }

  auto jobs = raw_peer(bystanders.cluster, Channel::jobs);
  send_junk(jobs, raw_hello(1));
  jobs.send({swarm(raw_hello(1), {4, 4})});
  check_future_version_is_refused<wire::FromConsumer, wire::ToConsumer>(jobs);

  auto results = raw_peer(bystanders.cluster, Channel::results);
  send_junk(results, raw_reports());
  results.send({swarm(raw_reports(), {4})});
  check_future_version_is_refused<wire::Reports, wire::Acknowledgement>(results);

  bystanders.check_unharmed();
}

TEST_CASE("an oversized frame costs its sender the connection, and nobody else anything") {
  Bystanders bystanders;
  auto oversized = raw_submit();
  oversized.mutable_submit()->set_tag(std::string(limits::message_bytes + limits::kib, 'x'));
  zmq::context_t context;
  for (const Channel channel : {Channel::clients, Channel::jobs, Channel::results}) {
    Link link(context, bystanders.cluster.ports.address().at(channel), {});
    link.send(oversized);
    CHECK(eventually([&] { return link.next_event() == Link::Event::disconnected; }));
  }
  bystanders.check_unharmed();
}

TEST_CASE("a session can neither claim nor settle another session's lease") {
  Bystanders bystanders;
  auto hello = raw_hello(1);
  auto reports = raw_reports();
  const std::uint64_t real = std::stoull(bystanders.cluster.dir.lines("leases").at(0));
  for (std::uint64_t token = real - 5; token < real + 5; ++token) {
    wire::LeasedJobs& held = *hello.mutable_hello()->add_held();
    held.set_lease(token);
    for (const std::uint64_t job : {std::uint64_t{0}, std::uint64_t{1}, std::uint64_t{2}, absurd}) {
      held.add_jobs(job);
      wire::Report& report = *reports.add_reports();
      report.set_job(job);
      report.set_lease(token);
      report.mutable_run()->set_end(wire::Run::SUCCEEDED);
      report.mutable_run()->set_output("forged");
    }
  }

  auto jobs = raw_peer(bystanders.cluster, Channel::jobs);
  jobs.send(hello);
  CHECK(jobs.await<wire::ToConsumer>(&wire::ToConsumer::has_stop).stop().leases_size() > 0);
  auto results = raw_peer(bystanders.cluster, Channel::results);
  results.send(reports);
  CHECK(results.await<wire::Acknowledgement>().count() == 40);

  CHECK(bystanders.cluster.show(1)["state"] == "running");
  bystanders.check_unharmed();
}

TEST_CASE("absurd counts are refused") {
  Bystanders bystanders;
  auto clients = raw_peer(bystanders.cluster, Channel::clients);
  std::vector<wire::Request> requests(9, raw_submit());
  const auto part = [&](int index) { return requests[index].mutable_submit()->mutable_parts(0); };
  part(0)->mutable_options()->set_attempts(std::numeric_limits<std::uint32_t>::max());
  part(1)->mutable_options()->set_delay_ms(absurd);
  part(2)->mutable_options()->set_backoff_ms(absurd);
  part(3)->mutable_options()->set_group(std::string(limits::key_bytes + 1, 'g'));
  part(4)->set_payloads(0, std::string(limits::payload_bytes + 1, 'p'));
  for (std::size_t i = 0; i < limits::message_items; ++i) part(5)->add_payloads("");
  requests[6].mutable_configure()->set_queue("q");
  requests[6].mutable_configure()->set_rate(std::numeric_limits<double>::quiet_NaN());
  requests[7].mutable_show()->set_id(absurd);
  requests[8].mutable_select()->set_action(static_cast<wire::Select::Action>(1000));
  for (std::size_t index = 0; index < requests.size(); ++index) {
    CAPTURE(index);
    clients.send(requests[index]);
    CHECK(!clients.await<wire::Reply>().refusal().message().empty());
  }

  auto jobs = raw_peer(bystanders.cluster, Channel::jobs);
  std::vector hellos{raw_hello(1), raw_hello(2)};
  hellos[0].mutable_hello()->set_slots(std::numeric_limits<std::uint32_t>::max());
  for (std::size_t i = 0; i < limits::queues_per_consumer; ++i) {
    hellos[1].mutable_hello()->add_queues("q" + std::to_string(i));
  }
  for (const auto& hello : hellos) {
    jobs.send(hello);
    CHECK(jobs.await<wire::ToConsumer>().refusal().reason() == wire::Refusal::INVALID);
  }
  bystanders.check_unharmed();
}

TEST_CASE("a client that asks for much and reads nothing does not fill the producer's memory") {
  Bystanders bystanders;
  Cluster& cluster = bystanders.cluster;
  cluster.submit("unserved",
                 {"--payload-file", cluster.dir.write("large", std::string(4 * limits::mib, 'p'))});
  auto clients = raw_peer(cluster, Channel::clients);
  auto request = versioned<wire::Request>();
  request.mutable_show()->set_id(3);
  for (int i = 0; i < 100; ++i) clients.send(request);

  // Requests are answered in order, so a status that shows this one comes after those.
  request.mutable_configure()->set_queue("unserved");
  request.mutable_configure()->set_paused(true);
  clients.send(request);
  CHECK(eventually([&] { return cluster.queue("unserved")["blocked_by"] == "paused"; }));
  bystanders.check_unharmed();
}

TEST_CASE("thousands of waits on one connection are all answered when their job ends") {
  Bystanders bystanders;
  Cluster& cluster = bystanders.cluster;
  cluster.submit("unserved", {std::string(1000, 'p')});
  RawSocket clients{zmq::socket_type::dealer, cluster.ports.address().at(Channel::clients), 1000};
  auto request = versioned<wire::Request>();
  request.mutable_show()->set_id(3);
  request.mutable_show()->set_hold_ms(30'000);
  for (std::size_t i = 0; i < limits::small_requests_in_flight; ++i) clients.send(request);
  request.mutable_select()->set_action(wire::Select::CANCEL);
  request.mutable_select()->set_job(3);
  clients.send(request);

  std::size_t answered = 0;
  clients.await<wire::Reply>([&](const wire::Reply& reply) {
    if (reply.job().state() == wire::STATE_CANCELLED) ++answered;
    return answered == limits::small_requests_in_flight;
  });
  bystanders.check_unharmed();
}

TEST_CASE("the producer does not keep the padding of messages that it holds on to") {
  Bystanders bystanders;
  const std::string padding = nested_field(15, std::string(2 * limits::mib, 'p'));
  auto clients = raw_peer(bystanders.cluster, Channel::clients);
  auto jobs = raw_peer(bystanders.cluster, Channel::jobs);
  auto held = versioned<wire::Request>();
  held.mutable_show()->set_id(1);
  held.mutable_show()->set_hold_ms(30'000);
  for (std::uint64_t session = 1; session <= 120; ++session) {
    clients.send({held.SerializeAsString() + padding});
    check_future_version_is_refused<wire::Request, wire::Reply>(clients);

    auto hello = raw_hello(1);
    hello.set_session(session);
    REQUIRE(hello.mutable_hello()->mutable_credit()->ParseFromString(padding));
    jobs.send(hello);
    jobs.await<wire::ToConsumer>([](const auto& answer) { return !answer.has_heartbeat(); });
  }
  bystanders.check_unharmed();
}

TEST_CASE("a consumer carries on after junk from its producer") {
  Cluster cluster;
  auto jobs = mock_producer(cluster, Channel::jobs);
  auto results = mock_producer(cluster, Channel::results);
  auto& consumer = cluster.start_consumer({"q", "--echo", "-j", "1"}, with_capped_memory());
  const auto answer_to_hello = [&] {
    auto message = versioned<wire::ToConsumer>();
    message.set_handshake(
        jobs.await<wire::FromConsumer>(&wire::FromConsumer::has_hello).handshake());
    return message;
  };

  auto message = answer_to_hello();
  wire::Lease lease;
  lease.set_token(1);
  lease.set_queue("q");
  lease.set_first_job(1);
  lease.add_payloads("junk");
  *message.mutable_push()->add_leases() = lease;
  send_junk(jobs, message);
  jobs.send({swarm(message, {7, 1})});
  // Few enough to parse, and far beyond any credit.
  for (int i = 0; i < 400'000; ++i) message.mutable_push()->mutable_leases(0)->add_payloads("");
  jobs.send(message);

  answer_to_hello();
  jobs.send({std::string(limits::reply_bytes + 1, 'x')});

  // It rebuilds its socket, and may do so again on a slow machine.
  lease.set_payloads(0, "real");
  wire::Reports reports;
  REQUIRE(eventually([&] {
    for (wire::FromConsumer hello; jobs.receive(hello);) {
      if (!hello.has_hello()) continue;
      message.set_handshake(hello.handshake());
      message.mutable_welcome()->set_consumer_timeout_ms(absurd);
      jobs.send(message);
      *message.mutable_push()->add_leases() = lease;
      jobs.send(message);
    }
    return results.receive(reports);
  }));
  CHECK(reports.reports(0).run().output() == "real");

  auto acknowledgement = versioned<wire::Acknowledgement>();
  acknowledgement.set_count(absurd);
  send_junk(results, acknowledgement);
  results.send(acknowledgement);
  check_did_not_balloon(consumer);
  consumer.signal(SIGTERM);
  REQUIRE(eventually([&] {
    do {
      acknowledgement.set_first_number(reports.first_number());
      acknowledgement.set_count(reports.reports_size());
      results.send(acknowledgement);
    } while (results.receive(reports));
    return !consumer.running();
  }));
  CHECK(consumer.wait() == 0);
}

TEST_CASE("a client carries on after junk from its producer") {
  Cluster cluster;
  auto clients = mock_producer(cluster, Channel::clients);
  auto& client = cluster.start({"drainq", "status", "--json"}, with_capped_memory());

  auto reply = versioned<wire::Reply>();
  reply.set_id(clients.await<wire::Request>().id());
  reply.mutable_status()->set_store("junk");
  send_junk(clients, reply);
  clients.send({swarm(reply, {6, 5})});
  clients.send({std::string(limits::reply_bytes + 1, 'x')});

  reply.mutable_status()->set_store("ok");
  REQUIRE(eventually([&] {
    for (wire::Request again; clients.receive(again);) {
      reply.set_id(again.id());
      clients.send(reply);
    }
    return !client.running();
  }));
  const Finished finished = client.finish();
  CHECK(finished.exit == 0);
  CHECK(json_lines(finished.out).at(0)["store"] == "ok");
}

TEST_CASE("a consumer and a client say why a producer of another version refuses them") {
  Cluster cluster;
  auto clients = mock_producer(cluster, Channel::clients);
  auto jobs = mock_producer(cluster, Channel::jobs);
  auto& consumer = cluster.start_consumer({"q", "--echo"});
  auto& client = cluster.start({"drainq", "status"});

  // Only the version and the refusal are where every version has them.
  auto refusal = versioned<wire::Reply>(future_version);
  *refusal.mutable_refusal() = future_refusal();
  REQUIRE(eventually([&] {
    for (wire::Request request; clients.receive(request);) clients.send(refusal);
    for (wire::FromConsumer message; jobs.receive(message);) jobs.send(refusal);
    return !client.running() && !consumer.running();
  }));
  for (Process* refused : {&consumer, &client}) {
    CHECK(refused->wait() == 3);
    CHECK(contains(refused->err(), "speaks version 99"));
    CHECK(!contains(refused->err(), "\x1b"));
  }
}

}  // namespace drainq::test
