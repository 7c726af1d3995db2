// Length-prefixed protobuf messages over a local stream socket.
#pragma once

#include <google/protobuf/message_lite.h>

#include <string>
#include <utility>

#include "base/system/files.h"

namespace reprofarm {

class MessageSocket {
 public:
  enum class Received { kClosed, kNothingYet, kMessage };

  explicit MessageSocket(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}
  static std::pair<MessageSocket, MessageSocket> Pair();

  int descriptor() const { return descriptor_.get(); }

  // Blocks until the message is written. If the peer is gone, the next Receive reports it.
  void Send(const google::protobuf::MessageLite& message);
  // Never blocks. Bytes that cannot be parsed are reported as kClosed.
  Received Receive(google::protobuf::MessageLite& message);
  // After kNothingYet, whether the start of a message has come.
  bool IsMidMessage() const { return !unread_.empty(); }

 private:
  Descriptor descriptor_;
  std::string unread_;
};

}  // namespace reprofarm
