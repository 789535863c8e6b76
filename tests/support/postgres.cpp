#include "tests/support/postgres.h"

#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <exception>
#include <fstream>
#include <functional>
#include <sstream>
#include <stdexcept>

#include "tests/support/eventually.h"
#include "tests/support/verdict.h"

namespace drainq::test {
namespace {

std::string output_of(const Args& command, const ProcessOptions& options = {}) {
  Finished finished = run(command, options);
  if (finished.exit != 0) throw std::runtime_error(command.front() + " failed: " + finished.err);
  if (finished.out.ends_with('\n')) finished.out.pop_back();
  return finished.out;
}

void hand_over(const TempDir& dir) {
  if (::geteuid() == 0) output_of({"chown", "-R", "postgres", dir.path()});
}

}  // namespace

Postgres::Postgres() : programs_(output_of({"pg_config", "--bindir"})) {
  output_of({"tar", "-xf", empty_data(), "-C", dir_.path()});
  hand_over(dir_);
  // Commits that do not wait for the log to be written would be lost by stop(): this default is
  // there for the store to override.
  std::ofstream{dir_ / "data/postgresql.conf", std::ios::app} << "synchronous_commit = off\n";
  start();
}

Postgres::Postgres(const Postgres* primary) : programs_(primary->programs_) {
  hand_over(dir_);
  output_of(as_owner("pg_basebackup", {"-D", "data", "-d", primary->url(), "--write-recovery-conf",
                                       "--checkpoint=fast", "--no-sync"}),
            {.cwd = dir_.path()});
  start();
}

Postgres::~Postgres() {
  // A server that is killed leaves its shared memory behind.
  try {
    if (server_) stop();
  } catch (const std::exception& error) {
    fail_test(error.what());
  }
}

std::string Postgres::url(const std::optional<Address>& through) const {
  return fmt::format("postgresql://tester:{}@{}/postgres", password,
                     through.value_or(address()).text());
}

std::string Postgres::sql(const std::string& statements) const {
  return output_of({programs_ + "/psql", "-XAtq", "-c", statements, url()});
}

std::string Postgres::dump() const {
  std::istringstream lines{output_of({programs_ + "/pg_dump", "--inserts", url()})};
  std::string statements;
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with('\\') && !line.starts_with("--")) statements += line + '\n';
  }
  return statements;
}

void Postgres::reload(const std::string& setting, const std::string& value) const {
  sql(fmt::format("ALTER SYSTEM SET {} = '{}'", setting, value));
  sql("SELECT pg_reload_conf()");
  if (!eventually([&] { return sql("SHOW " + setting) == value; })) {
    throw std::runtime_error(setting + " did not change");
  }
}

void Postgres::stop(int signal) {
  server_->stop(signal);
  server_.reset();
}

// The machine stays up, so fsync is not needed.
void Postgres::start() {
  server_.emplace(as_owner("postgres", {"-D", "data", "-h", address().host, "-p",
                                        std::to_string(address().port), "-k", "", "--fsync=off",
                                        "--shared_buffers=16MB"}),
                  ProcessOptions{.cwd = dir_.path()});
  server_->wait_for_log("ready to accept");
}

// An archive of what initdb makes. It is kept in the build's folder, since unpacking is far faster.
std::filesystem::path Postgres::empty_data() const {
  const Args options{"-Ddata",          "-Utester",   "--pwfile=password", "--no-sync",
                     "--auth=password", "--locale=C", "--wal-segsize=1"};
  std::string recipe = output_of({"pg_config", "--version"}) + password;
  for (const std::string& option : options) recipe += option;
  auto kept = build_dir() / fmt::format("postgres-{:x}.tar", std::hash<std::string>{}(recipe));
  if (std::filesystem::exists(kept)) return kept;

  const TempDir work;
  work.write("password", password);
  hand_over(work);
  output_of(as_owner("initdb", options), {.cwd = work.path()});
  // Other tests may look for it meanwhile, so it appears whole.
  const auto unfinished = build_dir() / work.path().filename();
  output_of({"tar", "-cf", unfinished, "-C", work.path(), "data"});
  std::filesystem::rename(unfinished, kept);
  return kept;
}

// PostgreSQL refuses to run as root.
Args Postgres::as_owner(const std::string& program, const Args& args) const {
  Args command = join({programs_ + "/" + program}, args);
  if (::geteuid() != 0) return command;
  return join(
      {"setpriv", "--reuid=postgres", "--regid=postgres", "--init-groups", "--pdeathsig=QUIT"},
      command);
}

}  // namespace drainq::test
