#pragma once

#include <cstdint>

#include "common/net/address.h"
#include "common/os/descriptor.h"

namespace drainq::test {

// Four consecutive ports that no other test, in this process or another, gets while this lives:
// three for a producer, and one to spare.
class Ports {
 public:
  Ports();

  [[nodiscard]] std::uint16_t first() const { return first_; }
  [[nodiscard]] Address address() const { return {"127.0.0.1", first_}; }
  [[nodiscard]] Address spare() const {
    return {"127.0.0.1", static_cast<std::uint16_t>(first_ + 3)};
  }

 private:
  Descriptor claim_;
  std::uint16_t first_ = 0;
};

// TCP sockets for an IPv4 address. They are empty if that fails.
Descriptor listen_on(const Address& address);
Descriptor connect_to(const Address& address);

}  // namespace drainq::test
