#pragma once

#include <memory>

#include "bulkheadd/rpc/caller.hpp"
#include "bulkheadd/rpc/outbox.hpp"
#include "common/os/background.hpp"
#include "common/os/fd.hpp"
#include "common/protocol/piecewise.hpp"
#include "common/protocol/varlink.hpp"

namespace bulkhead::server {

class Connection;

// A request that is owed a reply. Once it has had its last, or the caller has gone, replying does nothing. One that is
// dropped unanswered fails by itself.
class RpcCall {
 public:
  RpcCall(std::weak_ptr<Connection> connection, std::shared_ptr<Caller> caller, protocol::Replies replies,
          os::SharedFds fds)
      : connection_(std::move(connection)), caller_(std::move(caller)), replies_(replies), fds_(std::move(fds)) {}

  RpcCall(const RpcCall&) = delete;
  RpcCall& operator=(const RpcCall&) = delete;
  ~RpcCall();

  [[nodiscard]] Caller& caller() const { return *caller_; }
  [[nodiscard]] bool takes_many() const { return replies_ == protocol::Replies::many || takes_remarks(); }
  [[nodiscard]] bool takes_remarks() const { return replies_ == protocol::Replies::many_and_remarks; }
  [[nodiscard]] bool is_oneway() const { return replies_ == protocol::Replies::none; }
  [[nodiscard]] bool is_open() const;
  // Asks the kernel, which may know before the loop does.
  [[nodiscard]] bool has_hung_up() const;
  [[nodiscard]] bool has_fds() const { return !fds_.empty(); }
  os::SharedFds take_fds() { return std::move(fds_); }

  using Attachments = std::initializer_list<protocol::Attachment>;

  template <Record Out>
  void reply(const Out& parameters, Attachments attachments = {}) {
    send(protocol::reply_message(parameters, false), attachments, Outbox::Haste::now);
    conclude();
  }

  // For parameters that take long to make or to encode. `make` runs on another thread.
  template <class Make>
  void reply_slowly(Make make, std::size_t weight) {
    send([make = std::move(make)] { return Outbox::Piece{protocol::reply_message(make(), false)}; }, weight);
    conclude();
  }

  // A reply that more will follow. With `Haste::soon` it may wait a few milliseconds for others.
  template <Record Out>
  void stream(const Out& parameters, Attachments attachments = {}, Outbox::Haste haste = Outbox::Haste::now) {
    send(protocol::reply_message(parameters, true), attachments, haste);
  }

  // A reply that more will follow, and then the next `size` bytes of the file as they are. All earlier replies must
  // have been flushed. `done` runs if all has arrived. A caller that stalls loses its connection, so that nobody can
  // keep the space of a deleted file from being freed.
  template <Record Out>
  void stream_with_file(const Out& parameters, os::Fd file, std::uint64_t size, os::Task done) {
    send_with_file(protocol::reply_message(parameters, true), std::move(file), size, std::move(done));
  }

  void fail(const protocol::Fault& fault);

  // Runs if the caller goes away before the last reply, which ends the call. Without it, the call goes on regardless.
  void on_hangup(os::Task task);

  // Runs when the connection closes, also after the last reply. Without a task, it forgets the one with this key.
  void on_close(std::uint64_t key, os::Task task);

  // Whether it is served while an earlier call is in progress. It must then be answered at once.
  [[nodiscard]] bool overtakes() const;

  [[nodiscard]] const std::weak_ptr<Connection>& connection() const { return connection_; }

  // As Outbox::after_flush. If the connection is gone already, it runs at once.
  void after_flush(Outbox::Flushed task);
  [[nodiscard]] std::size_t unsent() const;

 private:
  [[nodiscard]] std::shared_ptr<Connection> listener() const;
  void send(std::string message, Attachments attachments, Outbox::Haste haste);
  void send(Outbox::Encoder encoder, std::size_t weight);
  void send_with_file(std::string message, os::Fd file, std::uint64_t size, os::Task done);
  void conclude();

  std::weak_ptr<Connection> connection_;
  std::shared_ptr<Caller> caller_;
  protocol::Replies replies_;
  os::SharedFds fds_;
  bool answered_ = false;
};

using RpcCallPtr = std::shared_ptr<RpcCall>;

}  // namespace bulkhead::server
