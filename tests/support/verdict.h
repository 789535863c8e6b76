#pragma once

#include <string>

// The harness's only contact with Catch2, whose headers are slow to compile.
namespace drainq::test {

// Fails the current test, which carries on.
void fail_test(const std::string& reason);

// Printed when the current test ends, if it failed.
void show_on_failure(std::string text);

}  // namespace drainq::test
