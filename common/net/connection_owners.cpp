#include "common/net/connection_owners.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <spdlog/fmt/fmt.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <fstream>
#include <sstream>
#include <string>

namespace drainq {
namespace {

union SocketName {
  sockaddr_storage storage;
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

bool read_name(decltype(::getpeername)& call, int connection, SocketName& name) {
  socklen_t size = sizeof name;
  return call(connection, &name.any, &size) == 0;
}

void copy_name(const SocketName& name, __be32* address, __be16& port) {
  if (name.any.sa_family == AF_INET) {
    std::memcpy(address, &name.v4.sin_addr, sizeof name.v4.sin_addr);
    port = name.v4.sin_port;
  } else {
    std::memcpy(address, &name.v6.sin6_addr, sizeof name.v6.sin6_addr);
    port = name.v6.sin6_port;
  }
}

// A socket that its process has closed has no inode, and may be reported as root's. Where there is
// no such connection, the kernel answers with a socket that listens on the port.
bool is_held_and_connected(const inet_diag_msg& found) {
  return found.idiag_inode != 0 &&
         (found.idiag_state == TCP_ESTABLISHED || found.idiag_state == TCP_FIN_WAIT1 ||
          found.idiag_state == TCP_FIN_WAIT2);
}

std::optional<inet_diag_msg> ask_sock_diag(const Descriptor& kernel, const SocketName& local,
                                           const SocketName& remote) {
  // The kernel finds a v4-mapped socket under either family.
  struct {
    nlmsghdr head;
    inet_diag_req_v2 body;
  } question{};
  question.head.nlmsg_len = sizeof question;
  question.head.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  question.head.nlmsg_flags = NLM_F_REQUEST;
  question.body.sdiag_family = static_cast<__u8>(local.any.sa_family);
  question.body.sdiag_protocol = IPPROTO_TCP;
  inet_diag_sockid& wanted = question.body.id;
  copy_name(local, wanted.idiag_src, wanted.idiag_sport);
  copy_name(remote, wanted.idiag_dst, wanted.idiag_dport);
  wanted.idiag_if = 1;  // Loopback's index, which also finds a socket that is bound to no device.
  wanted.idiag_cookie[0] = wanted.idiag_cookie[1] = INET_DIAG_NOCOOKIE;

  // Its one answer is there when send() returns. The attributes that follow are cut off.
  struct {
    nlmsghdr head;
    inet_diag_msg body;
  } answer{};
  const bool found = ::send(kernel.get(), &question, sizeof question, 0) == sizeof question &&
                     ::recv(kernel.get(), &answer, sizeof answer, 0) == sizeof answer &&
                     answer.head.nlmsg_type == SOCK_DIAG_BY_FAMILY;
  return found ? std::optional{answer.body} : std::nullopt;
}

// As /proc/net/tcp6 writes it.
std::string proc_net_name(const SocketName& name) {
  std::array<__be32, 4> words{0, 0, htonl(0xFFFF), 0};
  __be16 port = 0;
  copy_name(name, &words.at(name.any.sa_family == AF_INET ? 3 : 0), port);
  return fmt::format("{:08X}{:08X}{:08X}{:08X}:{:04X}", words[0], words[1], words[2], words[3],
                     ntohs(port));
}

std::optional<inet_diag_msg> search_proc_net(const SocketName& local, const SocketName& remote) {
  const std::string wanted_from = proc_net_name(local);
  const std::string wanted_to = proc_net_name(remote);
  const std::string mapped = fmt::format("{:024X}", htonl(0xFFFF));
  for (const bool is_v4 : {true, false}) {
    const std::string prefix = is_v4 ? mapped : "";
    std::ifstream table{is_v4 ? "/proc/net/tcp" : "/proc/net/tcp6"};
    for (std::string line; std::getline(table, line);) {
      std::istringstream row{line};
      std::string other;
      std::string from;
      std::string to;
      unsigned state = 0;
      inet_diag_msg found{};
      row >> other >> from >> to >> std::hex >> state >> std::dec >> other >> other >> other >>
          found.idiag_uid >> other >> found.idiag_inode;
      found.idiag_state = static_cast<__u8>(state);
      if (row && prefix + from == wanted_from && prefix + to == wanted_to) return found;
    }
  }
  return std::nullopt;
}

}  // namespace

ConnectionOwners::ConnectionOwners()
    : kernel_(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG)) {}

std::optional<uid_t> ConnectionOwners::of(int connection) const {
  SocketName ours{};
  SocketName theirs{};
  if (!read_name(::getsockname, connection, ours) ||
      !read_name(::getpeername, connection, theirs)) {
    return std::nullopt;
  }
  if (ours.any.sa_family == AF_UNIX) {
    ucred peer{};
    socklen_t size = sizeof peer;
    if (::getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
    return peer.uid;
  }

  std::optional<inet_diag_msg> found = ask_sock_diag(kernel_, theirs, ours);
  // Our own end is certainly there, so a kernel that does not find it has no sock_diag for TCP.
  if (!found && !ask_sock_diag(kernel_, ours, theirs)) found = search_proc_net(theirs, ours);
  // Had the connection been reset meanwhile, a new one might have its ports.
  if (!found || !is_held_and_connected(*found) || !read_name(::getpeername, connection, theirs)) {
    return std::nullopt;
  }
  return found->idiag_uid;
}

std::string ProducerUser::meet(const Address& address, std::optional<uid_t> user) {
  if (user) first_at_.try_emplace(address.text(), *user);
  // An unknown user passes only here, since a stranger can hide by closing its end after a job.
  const auto first = first_at_.find(address.text());
  if (first == first_at_.end() || user == first->second || user == ::geteuid() ||
      user == uid_t{0}) {
    return {};
  }
  return fmt::format(
      "taking no jobs from what listens there now: it belongs to {}, and the first producer "
      "belonged to user {}. If that is as it should be, restart this consumer, or use keys "
      "(`drainq keygen`)",
      user ? fmt::format("user {}", *user) : "a user whom the kernel does not tell", first->second);
}

}  // namespace drainq
