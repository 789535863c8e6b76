#pragma once

#include <csignal>
#include <filesystem>
#include <optional>
#include <string>

#include "common/net/address.h"
#include "tests/support/files.h"
#include "tests/support/ports.h"
#include "tests/support/process.h"

namespace drainq::test {

// A running PostgreSQL with a folder and a port of its own.
class Postgres {
 public:
  static constexpr const char* password = "Xq7secret";

  Postgres();
  // A streaming replica.
  explicit Postgres(const Postgres* primary);
  ~Postgres();
  Postgres(const Postgres&) = delete;
  Postgres& operator=(const Postgres&) = delete;

  [[nodiscard]] Address address() const { return ports_.address(); }

  // With the password in it. `through` is a relay's address.
  [[nodiscard]] std::string url(const std::optional<Address>& through = {}) const;

  // What psql prints for `statements`, without the last line end. Throws if they fail.
  std::string sql(const std::string& statements) const;

  // What pg_dump prints, in a form that sql() takes.
  [[nodiscard]] std::string dump() const;

  // Changes a setting of the running server, and returns once new sessions have it.
  void reload(const std::string& setting, const std::string& value) const;

  // SIGQUIT is like a crash: the next start recovers from the log. SIGINT stops it cleanly.
  void stop(int signal = SIGQUIT);
  void start();

 private:
  [[nodiscard]] std::filesystem::path empty_data() const;
  [[nodiscard]] Args as_owner(const std::string& program, const Args& args) const;

  TempDir dir_;
  Ports ports_;
  std::string programs_;
  std::optional<Process> server_;
};

}  // namespace drainq::test
