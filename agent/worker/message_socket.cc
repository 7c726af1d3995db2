#include "agent/worker/message_socket.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace reprofarm {

using Length = uint32_t;

std::pair<MessageSocket, MessageSocket> MessageSocket::Pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error(ErrorKind::kInternal, "cannot make a socket pair: ", SystemError());
  }
  return {MessageSocket(Descriptor(ends[0])), MessageSocket(Descriptor(ends[1]))};
}

void MessageSocket::Send(const google::protobuf::MessageLite& message) {
  const std::string body = message.SerializeAsString();
  const std::string frame = Cat(BytesOf(std::array{static_cast<Length>(body.size())}), body);
  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t sent = send(descriptor(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    if (sent > 0) rest.remove_prefix(sent);
  }
}

MessageSocket::Received MessageSocket::Receive(google::protobuf::MessageLite& message) {
  for (;;) {
    Length length = 0;
    if (unread_.size() >= sizeof(length)) memcpy(&length, unread_.data(), sizeof(length));
    if (unread_.size() >= sizeof(length) + length) {
      const bool parsed = message.ParseFromString(unread_.substr(sizeof(length), length));
      unread_.erase(0, sizeof(length) + length);
      return parsed ? Received::kMessage : Received::kClosed;
    }
    std::array<char, 16384> chunk{};
    const ssize_t got = recv(descriptor(), chunk.data(), chunk.size(), MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) return Received::kNothingYet;
    if (got <= 0) return Received::kClosed;
    unread_.append(chunk.data(), got);
  }
}

}  // namespace reprofarm
