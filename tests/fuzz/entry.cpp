#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <string_view>

#include "common/log.h"
#include "tests/fuzz/targets.h"

// libFuzzer's entry point. One program holds every target, and FUZZ_TARGET chooses.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace fuzz = drainq::fuzz;
  static const auto target = [] {
    drainq::configure_log("off", "text");
    const std::map<std::string_view, void (*)(std::string_view)> targets{
        {"lines", fuzz::lines},
        {"records", fuzz::job_records},
        {"handler", fuzz::handler_lines},
        {"times", fuzz::times},
        {"addresses", fuzz::addresses},
        {"producer", fuzz::producer_messages},
        {"consumer", fuzz::consumer_messages}};
    const char* name = std::getenv("FUZZ_TARGET");
    fuzz::expect(name != nullptr && targets.contains(name), "FUZZ_TARGET names a target");
    return targets.at(name);
  }();
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}
