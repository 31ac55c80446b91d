#include "server/rpc/rpc_call.hpp"

#include <poll.h>

#include "server/rpc/connection.hpp"

namespace bulkhead::server {

RpcCall::~RpcCall() {
  if (!answered_)
    conclude(protocol::fault_message({protocol::error::kUnavailable, "the daemon has dropped the request"}));
}

bool RpcCall::is_open() const {
  const auto connection = connection_.lock();
  return !answered_ && connection && !connection->has_hung_up();
}

void RpcCall::fail(const protocol::Fault& fault) {
  const auto connection = connection_.lock();
  if (connection && !answered_ && is_oneway()) connection->log_unheard(fault);
  conclude(protocol::fault_message(fault));
}

void RpcCall::send(const std::string& message, Haste haste) {
  const auto connection = connection_.lock();
  if (!connection || answered_ || replies_ == protocol::Replies::none) return;
  haste == Haste::now ? connection->link().send(message) : connection->link().send_soon(message);
}

void RpcCall::conclude(const std::string& message) {
  const auto connection = connection_.lock();
  if (!connection || std::exchange(answered_, true)) return;
  if (replies_ != protocol::Replies::none) connection->link().send(message);
  connection->end_call(this);
}

void RpcCall::on_hangup(os::Task task) {
  if (const auto connection = connection_.lock(); connection && !answered_) connection->on_hangup(std::move(task));
}

void RpcCall::after_flush(os::Task task) {
  const auto connection = connection_.lock();
  if (connection && !connection->has_hung_up()) connection->link().after_flush(std::move(task));
}

bool RpcCall::has_hung_up() const {
  const auto connection = connection_.lock();
  pollfd socket{connection ? connection->link().channel().fd() : -1};
  return !connection || ::poll(&socket, 1, 0) > 0;
}

std::size_t RpcCall::unsent() const {
  const auto connection = connection_.lock();
  return connection ? connection->link().channel().unsent() : 0;
}

}  // namespace bulkhead::server
