// Who gets in to a producer that has no keys.
#include <sys/fsuid.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "tests/system/keyed_cluster.h"
#include "tests/system/other_user.h"

namespace drainq::test {
namespace {

constexpr uid_t producer_user = 61'001;
constexpr uid_t stranger = 61'002;

// Its producer runs as a user other than root.
class SharedMachine : public Cluster {
 public:
  explicit SharedMachine(const Args& args = {}, const std::string& host = "127.0.0.1")
      : http_address{host, ports.spare().port} {
    std::filesystem::permissions(dir.path(), std::filesystem::perms::all);
    Address listen{host, ports.first()};
    if (host == "unix") {
      listen = {.host = dir / "socket"};
      http_address = ports.spare();
    }
    env["DRAINQ_CONNECT"] = listen.text();
    start_producer(join({"--listen", listen.text(), "--http", http_address.text()}, args),
                   {.wrapper = as_user(producer_user)});
  }

  Finished drainq_as(uid_t user, const Args& args) {
    return drainq(args, {.wrapper = as_user(user)});
  }

  // The body, and then the status. `host` is by default that of the producer.
  std::string curl_as(uid_t user, const std::string& path, const std::string& host = {}) {
    const Address address{host.empty() ? http_address.host : host, http_address.port};
    return run({"curl", "--silent", "--noproxy", "*", "--write-out", "%{http_code}",
                "http://" + address.text() + path},
               {.wrapper = as_user(user)})
        .out;
  }

  Address http_address;
};

// A socket belongs to the file system user of the thread that makes it.
HttpSocket connect_as(uid_t user, const Address& address) {
  setfsuid(user);
  HttpSocket socket{address};
  setfsuid(0);
  return socket;
}

void check_tells_how_to_get_in(const std::string& said) {
  INFO(said);
  for (const auto* part :
       {"only its own user and root", "drainq keygen", "--allow-users 61002", "--insecure"}) {
    CHECK(contains(said, part));
  }
}

bool has_ipv6_loopback() {
  const bool found = contains(read_file("/proc/net/if_inet6"), " lo\n");
  if (!found) WARN("skipped: this machine has no IPv6 loopback");
  return found;
}

}  // namespace

TEST_CASE("with no keys, only the producer's user and root get in, and others are told how",
          "[access]") {
  const std::string host = GENERATE("127.0.0.1", "::1", "unix");
  if (!can_change_user() || (host == "::1" && !has_ipv6_loopback())) return;
  CAPTURE(host);
  SharedMachine machine{{}, host};
  machine.submit("q", {"secret"});

  for (const Args& command : {Args{"list"}, Args{"submit", "q", "planted"}}) {
    const Finished refused = machine.drainq_as(stranger, command);
    CHECK(refused.exit == 2);
    CHECK(refused.out.empty());
    check_tells_how_to_get_in(refused.err);
  }
  const std::string page = machine.curl_as(stranger, "/v1/jobs/1?details=true");
  CHECK(page.ends_with("403"));
  check_tells_how_to_get_in(page);
  CHECK(machine.curl_as(stranger, "/metrics").ends_with("403"));
  CHECK(machine.curl_as(stranger, "/readyz").ends_with("200"));

  auto& consumer = machine.start_consumer({"q", "--echo"}, {.wrapper = as_user(stranger)});
  consumer.wait_for_log("--insecure");
  check_tells_how_to_get_in(consumer.err());
  machine.producer().wait_for_log("belongs to user 61002");
  CHECK(machine.status().at("consumers").empty());
  CHECK(machine.queue("q").at("waiting") == 1);

  machine.start_consumer({"q", "--echo"}, {.wrapper = as_user(producer_user)});
  for (const uid_t user : {producer_user, uid_t{0}}) {
    CHECK(machine.drainq_as(user, {"submit", "q", "own", "--wait"}).out == "own");
    CHECK(contains(machine.curl_as(user, "/v1/jobs/1?details=true"), "secret"));
  }
}

TEST_CASE("an IPv6 socket that reaches an IPv4 address is told by its user too", "[access]") {
  if (!can_change_user() || !has_ipv6_loopback()) return;
  SharedMachine machine;
  CHECK(machine.curl_as(producer_user, "/v1/status", "::ffff:127.0.0.1").ends_with("200"));
  check_tells_how_to_get_in(machine.curl_as(stranger, "/v1/status", "::ffff:127.0.0.1"));
}

TEST_CASE("a socket that is bound to the loopback device is told by its user too", "[access]") {
  HttpCluster cluster;
  CHECK(run({"curl", "--silent", "--fail", "--noproxy", "*", "--interface", "lo",
             "http://" + cluster.ports.spare().text() + "/v1/status"})
            .exit == 0);
}

TEST_CASE("a consumer takes no jobs from another user who has taken its producer's place",
          "[access]") {
  if (!can_change_user()) return;
  const std::string host = GENERATE("127.0.0.1", "localhost", "unix");
  CAPTURE(host);
  SharedMachine machine{{}, host};
  Process& consumer = machine.start_consumer({"q", "--echo"});
  CHECK(machine.drainq({"submit", "q", "first", "--wait"}).out == "first");
  const auto replace_producer = [&](uid_t user) {
    machine.producer().stop();
    for (const std::string file : {"socket", "socket.jobs", "socket.results"}) {
      std::filesystem::remove(machine.dir / file);
    }
    machine.start_producer(
        {"--listen", machine.env["DRAINQ_CONNECT"], "--data", "data-" + std::to_string(user)},
        {.wrapper = as_user(user)});
  };

  replace_producer(stranger);
  machine.submit("q", {"planted"});
  const std::string why = "belongs to user 61002, and the first producer belonged to user 61001";
  consumer.wait_for_log(why);
  replace_producer(stranger);
  CHECK(machine.status().at("consumers").empty());
  CHECK(machine.queue("q").at("waiting") == 1);

  for (const uid_t user : {uid_t{0}, producer_user}) {
    replace_producer(user);
    CHECK(machine.drainq({"submit", "q", "own", "--wait"}).out == "own");
  }
  CHECK(consumer.err().find(why) == consumer.err().rfind(why));
}

TEST_CASE("serve admits those that --allow-users names, and with --insecure anyone", "[access]") {
  if (!can_change_user()) return;
  const bool insecure = GENERATE(false, true);
  SharedMachine machine{insecure ? Args{"--insecure"} : Args{"--allow-users", "nobody,61002"}};
  machine.start_consumer({"q", "--echo"}, {.wrapper = as_user(stranger)});
  for (const uid_t user : {stranger, uid_t{65'534}}) {
    CHECK(machine.drainq_as(user, {"submit", "q", "x", "--wait"}).out == "x");
    CHECK(machine.curl_as(user, "/v1/status").ends_with("200"));
  }
  CHECK(machine.drainq_as(stranger + 1, {"status"}).exit == (insecure ? 0 : 2));
  CHECK(machine.curl_as(stranger + 1, "/v1/status").ends_with(insecure ? "200" : "403"));
}

TEST_CASE("serve refuses an --allow-users that is wrong or would do nothing", "[access]") {
  KeyedCluster cluster;
  cluster.env.erase("DRAINQ_CREDENTIALS");
  for (const auto& [args, cause] : std::vector<std::pair<Args, std::string>>{
           {{"root,no-such-user"}, "no user 'no-such-user'"},
           {{"root", "--insecure"}, "either"},
           {{"root", "--credentials", "keys/producer.key"}, "give those users a key"}}) {
    const Finished serve = cluster.drainq(
        join({"serve", "--listen", cluster.ports.address().text(), "--allow-users"}, args));
    CHECK(serve.exit == 2);
    CHECK(contains(serve.err, cause));
  }
}

TEST_CASE("a connection that is closed before it is read is not taken for root's", "[access]") {
  if (!can_change_user()) return;
  SharedMachine machine;
  machine.producer().signal(SIGSTOP);
  connect_as(stranger, machine.http_address).request("POST /v1/queues/q/jobs", "planted");
  HttpSocket half_closed = connect_as(producer_user, machine.http_address);
  half_closed.request("POST /v1/queues/q/jobs", "own");
  half_closed.end_sending();
  machine.producer().signal(SIGCONT);

  CHECK(half_closed.reply().json().at("id") == 1);
  CHECK(machine.queue("q").at("waiting") == 1);
}

TEST_CASE("users who take turns on the producer's descriptors are never mistaken", "[access]") {
  if (!can_change_user()) return;
  SharedMachine machine;
  const auto submit_often = [&](uid_t user, const std::string& queue) -> Process& {
    return machine.start(
        {"sh", "-c", "for i in $(seq 25); do ./drainq submit " + queue + " x; echo $? >&2; done"},
        {.wrapper = as_user(user)});
  };
  // The shell cannot look into the build's folder.
  std::filesystem::copy_file(build_dir() / "bin/drainq", machine.dir / "drainq");
  Process& own = submit_often(producer_user, "own");
  Process& other = submit_often(stranger, "planted");
  CHECK(std::ranges::count(split_lines(own.finish().err), "0") == 25);
  CHECK(std::ranges::count(split_lines(other.finish().err), "2") == 25);
  CHECK(machine.queue("own").at("waiting") == 25);
  CHECK(machine.queue("planted").is_null());
}

TEST_CASE("a request that a proxy has forwarded needs a token, whoever runs the proxy",
          "[access]") {
  HttpCluster open;
  const TempDir dir;
  HttpCluster with_token{{"--http-token-file", dir.write("token", "t")}};
  HttpCluster insecure{{"--insecure"}};
  for (const std::string mark :
       {"Forwarded: for=192.0.2.1", "x-forwarded-for: 192.0.2.1", "X-Forwarded-Host: a.example",
        "X-Forwarded-Proto: https", "X-Real-IP: 192.0.2.1", "Via: 1.1 proxy"}) {
    INFO(mark);
    const HttpReply refused = open.http("GET /v1/status", "", {mark});
    CHECK(refused.status == 401);
    CHECK(contains(refused.error(), "--http-token-file"));
    CHECK(open.http("GET /readyz", "", {mark}).status == 200);
    CHECK(with_token.http("GET /v1/status", "", {mark, "Authorization: Bearer t"}).status == 200);
    CHECK(insecure.http("GET /v1/status", "", {mark}).status == 200);
  }
}

TEST_CASE("with keys HTTP needs a token, even if there has never been one", "[access]") {
  KeyedCluster cluster;
  cluster.serve(GENERATE(Args{}, Args{"--insecure"})).wait_for_log("HTTP needs a token");
  const HttpReply refused = cluster.http("GET /v1/status", {});
  CHECK(refused.status == 401);
  CHECK(contains(refused.error(), "drainq keygen"));

  cluster.keygen({"--add", "admin", "--role", "client", "--token"});
  cluster.reload();
  CHECK(cluster.http("GET /v1/status", cluster.bearer("admin")).status == 200);
}

}  // namespace drainq::test
