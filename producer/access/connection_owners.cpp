#include "producer/access/connection_owners.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cstring>

namespace drainq::producer {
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

  // The kernel finds a v4-mapped socket under either family.
  struct {
    nlmsghdr head;
    inet_diag_req_v2 body;
  } question{};
  question.head.nlmsg_len = sizeof question;
  question.head.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  question.head.nlmsg_flags = NLM_F_REQUEST;
  question.body.sdiag_family = static_cast<__u8>(ours.any.sa_family);
  question.body.sdiag_protocol = IPPROTO_TCP;
  inet_diag_sockid& wanted = question.body.id;
  copy_name(theirs, wanted.idiag_src, wanted.idiag_sport);
  copy_name(ours, wanted.idiag_dst, wanted.idiag_dport);
  wanted.idiag_cookie[0] = wanted.idiag_cookie[1] = INET_DIAG_NOCOOKIE;

  // Its one answer is there when send() returns. The attributes that follow are cut off.
  struct {
    nlmsghdr head;
    inet_diag_msg body;
  } answer{};
  const bool found = ::send(kernel_.get(), &question, sizeof question, 0) == sizeof question &&
                     ::recv(kernel_.get(), &answer, sizeof answer, 0) == sizeof answer &&
                     answer.head.nlmsg_type == SOCK_DIAG_BY_FAMILY;
  // Had the connection been reset meanwhile, a new one might have its ports.
  if (!found || !is_held_and_connected(answer.body) ||
      !read_name(::getpeername, connection, theirs)) {
    return std::nullopt;
  }
  return answer.body.idiag_uid;
}

}  // namespace drainq::producer
