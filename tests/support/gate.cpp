#include "tests/support/gate.h"

#include <fcntl.h>
#include <spdlog/fmt/fmt.h>
#include <sys/file.h>

#include <stdexcept>

#include "tests/support/eventually.h"

namespace drainq::test {

Gate::Gate() : lock_(::open(dir_.write("lock", "").c_str(), O_RDWR | O_CLOEXEC)) { close(); }

std::string Gate::pass() const {
  return fmt::format("echo >> '{0}/arrivals'; flock -s '{0}/lock' true; ", dir_.path().string());
}

std::size_t Gate::arrivals() const { return dir_.read("arrivals").size(); }

void Gate::wait_for_arrivals(std::size_t count) const {
  if (eventually([&] { return arrivals() >= count; })) return;
  throw std::runtime_error(fmt::format("{} of {} arrived at the gate", arrivals(), count));
}

void Gate::open() {
  if (::flock(lock_.get(), LOCK_UN) != 0) throw_errno("opening a gate");
}

void Gate::close() {
  if (::flock(lock_.get(), LOCK_EX) != 0) throw_errno("closing a gate");
}

}  // namespace drainq::test
