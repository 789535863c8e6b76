#pragma once

#include <stdexcept>

namespace drainq {

// The base of what drainq throws. what() is written for a person: the cause, and what to do.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Bad usage, input or configuration, or an unknown job or batch. The programs exit with 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

// The producer is unreachable or refused, or its store failed. The programs exit with 3.
class UnavailableError : public Error {
 public:
  using Error::Error;
};

}  // namespace drainq
