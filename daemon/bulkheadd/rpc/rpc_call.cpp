#include "bulkheadd/rpc/rpc_call.hpp"

#include <poll.h>

#include "bulkheadd/rpc/connection.hpp"

namespace bulkhead::server {

RpcCall::~RpcCall() {
  if (!answered_) fail({protocol::error::kUnavailable, "the daemon has dropped the request"});
}

bool RpcCall::is_open() const {
  const auto connection = connection_.lock();
  return !answered_ && connection && !connection->has_hung_up();
}

void RpcCall::fail(const protocol::Fault& fault) {
  const auto connection = connection_.lock();
  if (connection && !answered_ && is_oneway()) connection->log_unheard(fault);
  send(protocol::fault_message(fault), {}, Outbox::Haste::now);
  conclude();
}

// The connection, if it still takes replies to this call.
std::shared_ptr<Connection> RpcCall::listener() const {
  return answered_ || is_oneway() ? nullptr : connection_.lock();
}

void RpcCall::send(std::string message, Attachments attachments, Outbox::Haste haste) {
  const auto connection = listener();
  if (!connection) return;
  if (connection->is_overtaken_by(this)) return connection->hold_reply(std::move(message));
  std::size_t weight = 0;
  for (const protocol::Attachment& attachment : attachments) weight += attachment.bytes.size();
  if (weight == 0) return connection->outbox().send(std::move(message), haste);

  protocol::PiecewiseMessage pieces(std::move(message), attachments);
  if (weight > kMostBytesOnALoop) {
    const auto next = [pieces]() mutable {
      std::string bytes = pieces.next();
      return Outbox::Piece{std::move(bytes), pieces.is_done()};
    };
    return send(next, weight);
  }
  std::string whole = pieces.next();
  while (!pieces.is_done()) whole += pieces.next();
  connection->outbox().send(std::move(whole), haste);
}

void RpcCall::send(Outbox::Encoder encoder, std::size_t weight) {
  if (const auto connection = listener()) connection->outbox().send(std::move(encoder), weight);
}

void RpcCall::send_with_file(std::string message, os::Fd file, std::uint64_t size, os::Task done) {
  const auto connection = listener();
  if (!connection) return;
  if (!connection->can_lend()) return connection->cut_off(false);
  const os::SharedFd socket = connection->lend();
  connection->outbox().hold();
  connection->pump().start(
      {.from = os::SharedFd::foreign(std::move(file), caller_->account->fds),
       .to = socket,
       .left = size,
       .head = std::move(message) + '\0',
       .paced = socket.get(),
       .is_from_file = true},
      [weak = connection_, done = std::move(done)](event::Pump::End end, const event::Pump::Transfer&) {
        const auto lender = weak.lock();
        if (!lender) return;
        if (end != event::Pump::End::whole) return lender->cut_off(false);
        lender->outbox().release();
        lender->take_back();
        done();
      });
}

void RpcCall::conclude() {
  const auto connection = connection_.lock();
  if (connection && !answered_) connection->end_call(this);
  answered_ = true;
}

void RpcCall::on_hangup(os::Task task) {
  if (const auto connection = connection_.lock(); connection && !answered_) connection->on_hangup(std::move(task));
}

void RpcCall::on_close(std::uint64_t key, os::Task task) {
  if (const auto connection = connection_.lock()) connection->on_close(key, std::move(task));
}

bool RpcCall::overtakes() const {
  const auto connection = connection_.lock();
  return connection && connection->is_overtaken_by(this);
}

void RpcCall::after_flush(Outbox::Flushed task) {
  const auto connection = connection_.lock();
  if (!connection) return task(false);
  connection->outbox().after_flush(std::move(task));
}

bool RpcCall::has_hung_up() const {
  const auto connection = connection_.lock();
  pollfd socket{connection ? connection->fd() : -1};
  return !connection || ::poll(&socket, 1, 0) > 0;
}

std::size_t RpcCall::unsent() const {
  const auto connection = connection_.lock();
  return connection ? connection->outbox().unsent() : 0;
}

}  // namespace bulkhead::server
