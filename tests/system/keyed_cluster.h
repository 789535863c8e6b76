#pragma once

#include <csignal>
#include <string>

#include "tests/http/client.h"
#include "tests/system/scenario.h"

namespace drainq::test {

// A cluster with its keys in keys/, whose commands use client.key.
class KeyedCluster : public Cluster {
 public:
  KeyedCluster() {
    keygen({});
    env["DRAINQ_CREDENTIALS"] = "keys/client.key";
  }

  void keygen(const Args& args) {
    const Finished done = drainq(join({"keygen", "keys"}, args));
    INFO(done.err);
    REQUIRE(done.exit == 0);
  }

  Process& serve(const Args& args = {}) {
    return start_producer(
        join({"--credentials", "keys/producer.key", "--http", ports.spare().text()}, args));
  }

  // Returns what the producer says of it.
  std::string reload() {
    const std::size_t before = producer().err().size();
    producer().signal(SIGHUP);
    REQUIRE(eventually([&] { return contains(producer().err().substr(before), "got SIGHUP"); }));
    return producer().err().substr(before);
  }

  static Args key(const std::string& name) { return {"--credentials", "keys/" + name + ".key"}; }

  Args bearer(const std::string& name) {
    return {"Authorization: Bearer " + dir.lines("keys/" + name + ".token").at(0)};
  }

  HttpReply http(const std::string& route, const Args& headers, const std::string& body = {}) {
    HttpSocket socket{ports.spare()};
    socket.request(route, body, headers);
    return socket.reply();
  }
};

}  // namespace drainq::test
