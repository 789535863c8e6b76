#include "producer/cli/input/input.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <utility>

#include "common/limits.h"
#include "common/os/poll.h"
#include "common/text/text.h"

namespace drainq::cli {
namespace {

// Ctrl-C reaches the members of a pipeline one by one, so the end of a pipe may be the writer's
// death, with our own signal just behind it. An end in mid-line makes that more likely.
constexpr std::chrono::milliseconds signal_lag{2};
constexpr std::chrono::milliseconds signal_lag_in_mid_line{25};

format::InputParser parser_for(const InputOptions& options) {
  return format::InputParser{options.format, options.keeps_empty_lines, options.defaults};
}

}  // namespace

void read_to_end(JobSource& source, Console& console,
                 const std::function<void(const format::Entry&)>& use) {
  constexpr std::uint64_t between_looks = 4096;
  for (std::uint64_t entries = 1;; ++entries) {
    const auto entry = source.next();
    if (!entry && source.at_end()) return;
    if (!entry || entries % between_looks == 0) console.check_interrupt();
    if (entry) {
      use(*entry);
    } else if (!source.read()) {
      std::array items{readable(source.fd()), readable(console.signals().fd())};
      poll(items, std::chrono::hours{1});
    }
  }
}

bool feed(JobSource& input, client::Submitter& submitter, bool single) {
  try {
    input.try_ahead(submitter);
    submitter.collect();
  } catch (const client::LineRefused& refusal) {
    throw input.bad(refusal.what());
  }
  // Even an input that never yields a job lets the caller look for signals.
  constexpr int most_reads = 16;
  for (int reads = 0; submitter.has_room() && !submitter.is_finished();) {
    if (const auto entry = input.next()) {
      if (single && submitter.added() == 1) {
        throw UsageError(
            "--idempotency-key goes with one payload only; for several, give each its own "
            "idempotency_key in --jsonl records. Nothing was submitted");
      }
      submitter.add(entry->payload, entry->options, entry->line);
    } else if (input.at_end()) {
      submitter.finish();
    } else if (++reads > most_reads) {
      return true;
    } else if (!input.read()) {
      if (!single) submitter.flush();
      return true;
    }
  }
  return false;
}

Input::Input(InputOptions options, Console& console)
    : console_(console), options_(std::move(options)), parser_(parser_for(options_)) {
  if (!options_.payloads.empty()) {
    total_ = options_.payloads.size();
    return;
  }
  if (options_.file != "-") {
    // Without O_NONBLOCK, opening a FIFO would wait for its writer and ignore Ctrl-C.
    file_ = Descriptor{::open(options_.file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (!file_) throw bad(std::strerror(errno));
  }
  block_.resize(limits::message_fill_bytes);
  struct stat status{};
  regular_ = ::fstat(fd(), &status) == 0 && S_ISREG(status.st_mode);
  if (regular_) {
    total_ = 0;
    look_through([&](const format::Entry& entry) {
      ++*total_;
      if (entry.options == nullptr) return;
      for (const auto* const each : {entry.options, &std::as_const(options_.defaults)}) {
        has_prerequisites_ |= !each->after_jobs().empty() || !each->after_batches().empty();
        has_groups_or_keys_ |= !each->group().empty() || !each->idempotency_key().empty();
      }
    });
  }
  if (::isatty(fd()) != 0) {
    console.say("reading jobs from the terminal; Ctrl-D ends the input");
    console.forbid_bar();  // It would erase what is being typed.
  }
}

void Input::look_through(const std::function<void(const format::Entry&)>& visit) {
  const auto start = ::lseek(fd(), 0, SEEK_CUR);
  read_to_end(*this, console_, visit);
  if (::lseek(fd(), start, SEEK_SET) < 0) throw bad(std::strerror(errno));
  parser_ = parser_for(options_);
}

void Input::try_ahead(client::Submitter& submitter) {
  if (std::exchange(tried_, true)) return;
  if (!has_prerequisites_ && !(has_groups_or_keys_ && submitter.resumed())) return;
  look_through(
      [&](const format::Entry& entry) { submitter.try_ahead(*entry.options, entry.line); });
  submitter.end_dry_run();
}

std::optional<format::Entry> Input::next() {
  if (!options_.payloads.empty()) {
    if (at_end()) return std::nullopt;
    return format::Entry{options_.payloads[next_payload_++]};
  }
  try {
    return parser_.next();
  } catch (const UsageError& error) {
    throw bad(error.what());
  }
}

bool Input::read() {
  pollfd item{fd(), POLLIN, 0};
  if (::poll(&item, 1, 0) <= 0) return false;
  const auto bytes = ::read(fd(), block_.data(), block_.size());
  if (bytes < 0) {
    if (errno == EAGAIN || errno == EINTR) return false;
    throw bad(std::strerror(errno));
  }
  if (bytes == 0 && !regular_) {
    console_.check_interrupt(parser_.has_leftover() ? signal_lag_in_mid_line : signal_lag);
  }
  if (bytes == 0) parser_.close();
  parser_.feed({block_.data(), static_cast<std::size_t>(bytes)});
  return true;
}

bool Input::at_end() const {
  return options_.payloads.empty() ? parser_.at_end() : next_payload_ == options_.payloads.size();
}

int Input::fd() const { return file_ ? file_.get() : STDIN_FILENO; }

std::string Input::name() const {
  return options_.file == "-" ? "stdin" : printable(options_.file);
}

}  // namespace drainq::cli
