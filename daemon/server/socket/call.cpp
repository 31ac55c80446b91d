#include "server/socket/call.hpp"

#include <poll.h>

#include "server/socket/connection.hpp"

namespace bulkhead::server {

Call::~Call() {
  if (!answered_) conclude(wire::fault_message({wire::error::kUnavailable, "the daemon has dropped the request"}));
}

bool Call::is_open() const {
  const auto connection = connection_.lock();
  return !answered_ && connection && !connection->has_hung_up();
}

void Call::fail(const wire::Fault& fault) {
  const auto connection = connection_.lock();
  if (connection && !answered_ && is_oneway()) connection->log_unheard(fault);
  conclude(wire::fault_message(fault));
}

void Call::send(const std::string& message, Haste haste) {
  const auto connection = connection_.lock();
  if (!connection || answered_ || replies_ == wire::Replies::none) return;
  haste == Haste::now ? connection->link().send(message) : connection->link().send_soon(message);
}

void Call::conclude(const std::string& message) {
  const auto connection = connection_.lock();
  if (!connection || std::exchange(answered_, true)) return;
  if (replies_ != wire::Replies::none) connection->link().send(message);
  connection->end_call(this);
}

void Call::on_hangup(os::Task task) {
  if (const auto connection = connection_.lock(); connection && !answered_) connection->on_hangup(std::move(task));
}

void Call::after_flush(os::Task task) {
  const auto connection = connection_.lock();
  if (connection && !connection->has_hung_up()) connection->link().after_flush(std::move(task));
}

bool Call::has_hung_up() const {
  const auto connection = connection_.lock();
  pollfd socket{connection ? connection->link().channel().fd() : -1};
  return !connection || ::poll(&socket, 1, 0) > 0;
}

std::size_t Call::unsent() const {
  const auto connection = connection_.lock();
  return connection ? connection->link().channel().unsent() : 0;
}

}  // namespace bulkhead::server
