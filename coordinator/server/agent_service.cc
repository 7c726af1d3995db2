#include <deque>
#include <mutex>

#include "coordinator/server/commit_queue.h"
#include "coordinator/server/services.h"
#include "proto/services.grpc.pb.h"

namespace reprofarm {
namespace {

// One agent's stream. It reads a message only when the one before is committed and the answers have
// gone out, which bounds what an agent can queue. It reads none before the secret is checked. It
// owns itself until gRPC is done with it.
class AgentStream final : public grpc::ServerBidiReactor<v1::AgentMessage, v1::CoordinatorMessage>,
                          public AgentChannel {
 public:
  explicit AgentStream(CommitQueue& queue) : queue_(queue) {}

  static AgentStream* Start(CommitQueue& queue, const std::string& secret) {
    const auto stream = std::make_shared<AgentStream>(queue);
    stream->self_ = stream;
    Post(stream, [stream, secret](Farm& farm) { farm.Open(stream, secret); });
    return stream.get();
  }

  void Send(const v1::CoordinatorMessage& message) override {
    const std::scoped_lock lock(mutex_);
    if (ending_) return;
    unsent_.push_back(message);
    if (unsent_.size() == 1) StartWrite(&unsent_.front());
  }

  void Close(const Error& cause) override {
    const std::scoped_lock lock(mutex_);
    if (ending_) return;
    ending_ = ToStatus(cause);
    if (unsent_.empty()) Finish(*ending_);
  }

 private:
  static constexpr size_t kMostUnsent = 2;

  static void Post(const std::shared_ptr<AgentStream>& self, CommitQueue::Work work) {
    self->queue_.Post(std::move(work), [self](const std::optional<Error>& failure) {
      if (failure) return Drop(self, *failure);
      const std::scoped_lock lock(self->mutex_);
      self->wants_read_ = true;
      self->ReadIfDue();
    });
  }

  static void Drop(const std::shared_ptr<AgentStream>& self, const Error& cause) {
    self->queue_.Post([self, cause](Farm& farm) { farm.Disconnect(self, cause); },
                      [self, cause](const std::optional<Error>&) { self->Close(cause); });
  }

  // The mutex must be held.
  void ReadIfDue() {
    if (!ending_ && unsent_.size() <= kMostUnsent && std::exchange(wants_read_, false))
      StartRead(&incoming_);
  }

  void OnReadDone(bool ok) override {
    if (!ok) return Drop(self_, Error(ErrorKind::kUnavailable, "the stream ended"));
    Post(self_,
         [self = self_](Farm& farm) { farm.Receive(self, std::exchange(self->incoming_, {})); });
  }

  // A write that fails means the stream is gone, which the next read reports.
  void OnWriteDone(bool ok) override {
    const std::scoped_lock lock(mutex_);
    unsent_.pop_front();
    if (!ok || ending_) unsent_.clear();
    if (ending_) return Finish(*ending_);
    if (!unsent_.empty()) StartWrite(&unsent_.front());
    ReadIfDue();
  }

  void OnDone() override { const std::shared_ptr<AgentStream> last = std::move(self_); }

  CommitQueue& queue_;
  std::shared_ptr<AgentStream> self_;
  v1::AgentMessage incoming_;
  std::mutex mutex_;
  std::deque<v1::CoordinatorMessage> unsent_;  // The first is being written.
  bool wants_read_ = false;
  std::optional<grpc::Status> ending_;
};

// No call holds a thread, so a whole fleet can come at once.
class AgentService final : public v1::AgentService::CallbackService {
 public:
  explicit AgentService(CommitQueue& queue) : queue_(queue) {}

  grpc::ServerUnaryReactor* Enrol(grpc::CallbackServerContext* context,
                                  const v1::EnrolRequest* request,
                                  v1::EnrolResponse* response) override {
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    queue_.Post([=, token = TokenOf(*context)](
                    Farm& farm) { response->set_secret(farm.Enrol(token, request->hello())); },
                [reactor](const std::optional<Error>& failure) {
                  reactor->Finish(failure ? ToStatus(*failure) : grpc::Status::OK);
                });
    return reactor;
  }

  grpc::ServerBidiReactor<v1::AgentMessage, v1::CoordinatorMessage>* Work(
      grpc::CallbackServerContext* context) override {
    return AgentStream::Start(queue_, TokenOf(*context));
  }

 private:
  CommitQueue& queue_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeAgentService(CommitQueue& queue) {
  return std::make_unique<AgentService>(queue);
}

}  // namespace reprofarm
