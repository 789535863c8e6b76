#include "producer/core/jobs/cause.h"

#include <set>
#include <string>
#include <vector>

#include "tests/support/catch.h"

namespace drainq::producer {

TEST_CASE("errors share a cause if they differ only in ids, numbers and paths", "[failures]") {
  const std::vector<std::vector<std::string>> groups{
      {"exit status 1: user 17 not found", "exit status 1: user 90210 not found",
       "exit status 1: user 3f2b8c1e-77aa-4c0d-9e21-0b5d6f7a8c90 not found",
       "exit status 1: user cus_NffrFeUfNV2Hib not found", "exit status 1: user deadbeef not found",
       "exit status 1: user cus_NffrFeUfNVxHib not found",
       "exit status 1: user ann@example.org not found"},
      {"exit status 1: order 17 not found"},
      {"exit status 2: user 17 not found", "exit status 2: user 404 not found"},
      {"cannot open /srv/in/cat.jpg: No such file", "cannot open ../dog: No such file",
       "cannot open /srv/day=monday/cat(copy).jpg: No such file",
       "cannot open cat.jpg: No such file", R"(cannot open C:\in\cat: No such file)",
       "cannot open '/srv/my holiday/the cat': No such file",
       R"(cannot open "my cat.jpg": No such file)"},
      {"cannot open /srv/in/cat.jpg: Permission denied"},
      {"connect to 10.0.0.7:5432 timed out after 2.5s",
       "connect to db.example.org:5432 timed out after 300ms",
       "connect to [::1]:6432 timed out after 1m30s"},
      {"GET https://api.example.org/users/ann?page=2 failed at 2026-01-02T03:04:05Z",
       "GET https://api.example.org/find?q=cats&order=name failed at 12:00",
       "GET https://cdn.example.net/ failed at 2027-11-12 13:14:15"},
      {"rows [1, 2, 3] have user_id=5", "rows [44] have user_id=71"},
      {"rows [1, 2, 3] have order_id=5"},
      {"KeyError: 'name'"},
      {"KeyError: 'email'"},
      {"psycopg2.errors.UniqueViolation: job 4"},
      {"psycopg2.OperationalError: job 4"},
      {"S3UploadError: part 4"},
      {"EC2LaunchError: part 4"},
      {"can't reach 'billing', won't retry"},
      {"can't reach 'search', won't retry"},
      {"файл 17 не найден", "файл 4 не найден"},
      {"файл 17 занят"},
      {"", "404", "/tmp/x"}};
  std::set<Cause> seen;
  for (const auto& errors : groups) {
    for (const std::string& error : errors) {
      INFO(error);
      CHECK(cause_of(error) == cause_of(errors[0]));
    }
    INFO(errors[0]);
    CHECK(seen.insert(cause_of(errors[0])).second);
    CHECK(cause_of(errors[0]) < Cause{1} << 48U);
  }
}

TEST_CASE("a status tells causes apart, and an id, a count or a duration does not", "[failures]") {
  const auto tells_apart = [](std::string error) {
    const std::size_t at = error.find('N');
    const Cause one = cause_of(error.replace(at, 1, "404"));
    return one != cause_of(error.replace(at, 3, "500"));
  };
  for (const char* error : {"HTTP N",
                            "HTTP/1.1 N",
                            "HTTP N from https://example.org/17",
                            "HTTP Error N: oops",
                            "requests.exceptions.HTTPError: N oops",
                            "Request failed with status code N",
                            "status=N",
                            "status_code=N",
                            "statusCode: N",
                            R"({"code":N,"message":"oops"})",
                            "curl: (22) The requested URL returned error: N",
                            "unexpected status N for /users/17",
                            "the server responded with N",
                            "Error code: N - oops",
                            "exit status N",
                            "exit code -N",
                            "Command 'x' returned non-zero exit status N.",
                            "ffmpeg exited with code N",
                            "[Errno N] oops",
                            "oops (os error N)",
                            "killed by signal N"}) {
    INFO(error);
    CHECK(tells_apart(error));
  }
  for (const char* error :
       {"user N not found", "KeyError: N", "error: N rows were refused", "query returned N rows",
        "expected 3 rows, got N", "HTTP 503 after N attempts", "HTTP 503 after Nms", "HTTP 503: N",
        "exit status 1: N", "status N.5 s late", "no coupon with code 77N",
        "HTTP: N0 requests failed", "error code 123456N", "GET http://example.org:N failed",
        "status /tmp/x N", "error in line N", "status of order N"}) {
    INFO(error);
    CHECK_FALSE(tells_apart(error));
  }
}

}  // namespace drainq::producer
