#include "common/net/connection_owners.h"

#include <netinet/in.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/net/connection_owners.h"
#include "tests/support/catch.h"

namespace drainq {
namespace {

TEST_CASE("the owner of an open connection is found, also where sock_diag is missing", "[access]") {
  const ConnectionOwners owners =
      GENERATE(false, true) ? ConnectionOwners{Descriptor{}} : ConnectionOwners{};
  sockaddr_in name{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const any = reinterpret_cast<sockaddr*>(&name);
  socklen_t size = sizeof name;
  const Descriptor listener{::socket(AF_INET, SOCK_STREAM, 0)};
  REQUIRE(::bind(listener.get(), any, size) == 0);
  REQUIRE(::listen(listener.get(), 1) == 0);
  REQUIRE(::getsockname(listener.get(), any, &size) == 0);

  const uid_t user = ::geteuid() == 0 ? 61'002 : ::geteuid();
  ::setfsuid(user);
  Descriptor client{::socket(AF_INET, SOCK_STREAM, 0)};
  ::setfsuid(::geteuid());
  REQUIRE(::connect(client.get(), any, size) == 0);
  const Descriptor accepted{::accept(listener.get(), nullptr, nullptr)};
  CHECK(owners.of(accepted.get()) == user);
  CHECK(owners.of(client.get()) == ::geteuid());
  client.close();
  CHECK_FALSE(owners.of(accepted.get()));
}

TEST_CASE("a producer of no known user is refused only where the kernel has told before",
          "[access]") {
  const Address native{"127.0.0.1", 1};
  const Address published{"127.0.0.1", 2};
  ProducerUser producer;
  CHECK(producer.meet(published, std::nullopt).empty());
  CHECK(producer.meet(native, 61'001).empty());
  CHECK(producer.meet(published, std::nullopt).empty());
  CHECK_FALSE(producer.meet(native, std::nullopt).empty());
  CHECK_FALSE(producer.meet(native, 61'002).empty());
  CHECK(producer.meet(published, 61'002).empty());
  for (const uid_t user : {uid_t{0}, ::geteuid(), uid_t{61'001}}) {
    CHECK(producer.meet(native, user).empty());
  }
}

}  // namespace
}  // namespace drainq
