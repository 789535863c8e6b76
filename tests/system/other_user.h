#pragma once

#include <unistd.h>

#include <string>

#include "tests/support/catch.h"
#include "tests/support/process.h"

namespace drainq::test {

// Says so, in the words that make CTest report a skip, if it cannot.
inline bool can_change_user() {
  if (geteuid() != 0) WARN("skipped: this machine lets only root run a program as another user");
  return geteuid() == 0;
}

// A wrapper for a command. The user need not exist.
inline Args as_user(uid_t user, const std::string& groups = {}) {
  const std::string id = std::to_string(user);
  return {"setpriv", "--reuid=" + id, "--regid=" + id,
          groups.empty() ? "--clear-groups" : "--groups=" + groups};
}

}  // namespace drainq::test
