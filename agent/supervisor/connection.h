// One attempt at holding the stream to the coordinator. It enrols the device first if the
// coordinator does not know its secret. Nothing here blocks on the network but Send.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "agent/supervisor/state_folder.h"
#include "base/error.h"
#include "proto/agent.pb.h"
#include "proto/rpc/credentials.h"

namespace reprofarm {

class Connection {
 public:
  struct Events {
    std::vector<v1::CoordinatorMessage> messages;
    std::optional<Error> end;  // Why the stream is over, after those messages.
  };

  // The credentials and the state folder must outlive it.
  Connection(const Credentials& credentials, const StateFolder& state, v1::Hello hello);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // Readable when there are events.
  int descriptor() const;
  Events TakeEvents();

  // Call it only after a Welcome. A failure shows as the end of the stream.
  void Send(const v1::AgentMessage& message);

 private:
  class Stream;
  std::unique_ptr<Stream> stream_;
};

}  // namespace reprofarm
