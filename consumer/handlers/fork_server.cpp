#include "consumer/handlers/fork_server.h"

#include <spdlog/fmt/fmt.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <string>

#include "common/log.h"
#include "drainq/error.h"

namespace drainq::consumer {
namespace {

bool send_with_descriptors(int socket, std::string text, std::array<int, 2> descriptors) {
  iovec body{text.data(), text.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof descriptors)> control{};
  const msghdr message{.msg_iov = &body,
                       .msg_iovlen = 1,
                       .msg_control = control.data(),
                       .msg_controllen = control.size()};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  header->cmsg_len = CMSG_LEN(sizeof descriptors);
  std::memcpy(CMSG_DATA(header), descriptors.data(), sizeof descriptors);
  return ::sendmsg(socket, &message, MSG_NOSIGNAL) > 0;
}

}  // namespace

ForkServer::ForkServer(int socket) : socket_(socket) {
  int type = 0;
  socklen_t size = sizeof type;
  constexpr timeval timeout{.tv_sec = 10};
  if (::getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &size) != 0 || type != SOCK_SEQPACKET ||
      ::setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) != 0) {
    throw UsageError(fmt::format("fork_server: {} is not an open SOCK_SEQPACKET socket", socket));
  }
}

void ForkServer::close() {
  gone_ = true;
  ::shutdown(socket_, SHUT_RDWR);
}

pid_t ForkServer::fork(std::size_t slot, int channel, int errors) {
  const std::scoped_lock lock{mutex_};
  if (gone_) return 0;
  std::array<char, 16> answer{};
  if (!send_with_descriptors(socket_, std::to_string(slot), {channel, errors}) ||
      TEMP_FAILURE_RETRY(::recv(socket_, answer.data(), answer.size(), 0)) <= 0) {
    if (!gone_) log().warn("the fork server does not answer: now each process starts by itself");
    close();  // A late answer must not pass for the next one.
    return 0;
  }
  pid_t pid = 0;
  std::from_chars(answer.begin(), answer.end(), pid);
  // Its group will get signals, so it must not be this process's or everyone's.
  return pid > 1 && pid != ::getpgrp() ? pid : 0;
}

}  // namespace drainq::consumer
