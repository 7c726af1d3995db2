#include "agent/supervisor/connection.h"

#include <sys/eventfd.h>

#include <mutex>
#include <thread>
#include <utility>

#include "proto/rpc/channel.h"
#include "proto/services.grpc.pb.h"

namespace reprofarm {

class Connection::Stream {
 public:
  Stream(const Credentials& credentials, const StateFolder& state, v1::Hello hello)
      : credentials_(credentials),
        state_(state),
        hello_(std::move(hello)),
        stub_(v1::AgentService::NewStub(OpenChannel(credentials))),
        reader_([this] { Run(); }) {}

  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  // A context that is cancelled before its call starts ends that call at once.
  ~Stream() {
    for (grpc::ClientContext* context : {&first_context_, &enrol_context_, &second_context_}) {
      context->TryCancel();
    }
  }

  int descriptor() const { return wake_.get(); }

  Events TakeEvents() {
    const std::scoped_lock lock(events_mutex_);
    eventfd_t ignored = 0;
    eventfd_read(descriptor(), &ignored);
    return std::exchange(events_, {});
  }

  void Send(const v1::AgentMessage& message) {
    const std::scoped_lock lock(write_mutex_);
    if (call_ != nullptr) call_->Write(message);
  }

 private:
  using Call = grpc::ClientReaderWriter<v1::AgentMessage, v1::CoordinatorMessage>;

  void Run() {
    try {
      const std::optional<std::string> secret = state_.ReadSecret();
      grpc::Status status = secret ? Work(first_context_, *secret) : grpc::Status();
      if (!secret || status.error_code() == grpc::UNAUTHENTICATED) status = EnrolAndWork();
      throw ToError(status, credentials_.address);
    } catch (const Error& error) {
      Publish([&](Events& events) { events.end = error; });
    }
  }

  grpc::Status EnrolAndWork() {
    Authorize(enrol_context_, credentials_.token);
    enrol_context_.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(30));
    v1::EnrolRequest request;
    *request.mutable_hello() = hello_;
    v1::EnrolResponse response;
    grpc::Status status = stub_->Enrol(&enrol_context_, request, &response);
    if (!status.ok()) return status;
    state_.WriteSecret(response.secret());
    status = Work(second_context_, response.secret());
    if (status.error_code() != grpc::UNAUTHENTICATED) return status;
    return {grpc::ALREADY_EXISTS, "another agent has just enrolled this device"};
  }

  grpc::Status Work(grpc::ClientContext& context, const std::string& secret) {
    Authorize(context, secret);
    const std::unique_ptr<Call> call = stub_->Work(&context);
    v1::AgentMessage greeting;
    *greeting.mutable_hello() = hello_;
    call->Write(greeting);
    SetCall(call.get());
    for (v1::CoordinatorMessage message; call->Read(&message);) {
      Publish([&](Events& events) { events.messages.push_back(message); });
    }
    SetCall(nullptr);
    return call->Finish();
  }

  void SetCall(Call* call) {
    const std::scoped_lock lock(write_mutex_);
    call_ = call;
  }

  void Publish(const std::function<void(Events&)>& change) {
    const std::scoped_lock lock(events_mutex_);
    change(events_);
    eventfd_write(descriptor(), 1);
  }

  const Credentials& credentials_;
  const StateFolder& state_;
  const v1::Hello hello_;
  const std::unique_ptr<v1::AgentService::Stub> stub_;
  grpc::ClientContext first_context_;
  grpc::ClientContext enrol_context_;
  grpc::ClientContext second_context_;

  std::mutex write_mutex_;
  Call* call_ = nullptr;

  const Descriptor wake_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex events_mutex_;
  Events events_;

  std::jthread reader_;  // Declared last, so that it is joined before the rest is destroyed.
};

Connection::Connection(const Credentials& credentials, const StateFolder& state, v1::Hello hello)
    : stream_(std::make_unique<Stream>(credentials, state, std::move(hello))) {}

Connection::~Connection() = default;

int Connection::descriptor() const { return stream_->descriptor(); }
Connection::Events Connection::TakeEvents() { return stream_->TakeEvents(); }
void Connection::Send(const v1::AgentMessage& message) { stream_->Send(message); }

}  // namespace reprofarm
