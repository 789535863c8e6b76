#include "producer/http/connection.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace drainq::producer::http {

std::optional<std::string_view> Connection::await_head() {
  constexpr std::string_view blank_line = "\r\n\r\n";
  forgive_lag();
  if (unread_.empty()) {
    if (!await(POLLIN, max_idle)) return std::nullopt;
    forgive_lag();
  }
  for (;;) {
    if (const auto end = unread_.find(blank_line); end != std::string_view::npos) {
      return unread_.substr(0, end + blank_line.size());
    }
    if (unread_.size() == buffer_.size()) return unread_;
    if (!fill(max_lag)) return std::nullopt;
  }
}

std::string_view Connection::read(std::size_t most) {
  if (unread_.empty() && !fill(max_lag)) return {};
  const std::string_view bytes = unread_.substr(0, most);
  unread_.remove_prefix(bytes.size());
  return bytes;
}

bool Connection::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      bytes.remove_prefix(sent);
      credit(sent);
    } else if (errno != EAGAIN || !await(POLLOUT, max_lag)) {
      return false;
    }
  }
  return true;
}

void Connection::linger() {
  constexpr std::chrono::seconds longest{2};
  shutdown(socket_.get(), SHUT_WR);
  forgive_lag();
  const auto deadline = Clock::now() + longest;
  do {
    unread_ = {};
  } while (Clock::now() < deadline && fill(longest));
}

bool Connection::client_left() const {
  pollfd item{socket_.get(), POLLRDHUP, 0};
  return ::poll(&item, 1, 0) > 0;
}

Connection::Clock::duration Connection::lag() const {
  return waiting_ ? Clock::now() - kept_up_until_.load() : Clock::duration::zero();
}

void Connection::drop() const { shutdown(socket_.get(), SHUT_RDWR); }

bool Connection::fill(Clock::duration allowed_lag) {
  const std::size_t kept = unread_.size();
  if (kept > 0) std::memmove(buffer_.data(), unread_.data(), kept);
  unread_ = {buffer_.data(), kept};
  for (;;) {
    const ssize_t got = recv(socket_.get(), buffer_.data() + kept, buffer_.size() - kept, 0);
    if (got > 0) {
      unread_ = {buffer_.data(), kept + got};
      credit(got);
      return true;
    }
    if (got == 0 || errno != EAGAIN || !await(POLLIN, allowed_lag)) return false;
  }
}

bool Connection::await(short event, Clock::duration allowed_lag) {
  pollfd item{socket_.get(), event, 0};
  int ready = 0;
  waiting_ = true;
  do {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(allowed_lag - lag()).count();
    ready = left > 0 ? ::poll(&item, 1, static_cast<int>(left)) : 0;
  } while (ready < 0 && errno == EINTR);
  waiting_ = false;
  return ready > 0;
}

void Connection::credit(std::size_t bytes) {
  const std::chrono::microseconds earned{bytes * std::micro::den / min_bytes_per_second};
  kept_up_until_ = std::min(kept_up_until_.load() + earned, Clock::now());
}

}  // namespace drainq::producer::http
