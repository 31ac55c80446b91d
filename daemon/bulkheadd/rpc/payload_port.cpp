#include "bulkheadd/rpc/payload_port.hpp"

#include "bulkheadd/rpc/connection.hpp"
#include "common/protocol/api.hpp"

namespace bulkhead::server {

using event::Pump;

void PayloadPort::add(Passage passage) {
  if (!is_wanted(passage)) return call_off(std::move(passage));
  waiting_.push_back(std::move(passage));
  begin_next();
}

void PayloadPort::begin_next() {
  while (pump_ == nullptr && !waiting_.empty()) {
    Passage passage = std::move(waiting_.front());
    waiting_.pop_front();
    const auto connection = connection_.lock();
    const bool can_lend = connection && connection->can_lend();
    os::SharedFd pipe = can_lend && passage.open ? passage.open() : os::SharedFd();
    if (!can_lend || (passage.open && !pipe)) {
      call_off(std::move(passage));
      continue;
    }
    current_ = std::move(passage);
    begin(*connection, std::move(pipe));
  }
}

void PayloadPort::begin(Connection& connection, os::SharedFd pipe) {
  const Passage& passage = *current_;
  const os::SharedFd socket = connection.lend();
  Pump::Transfer transfer{.left = passage.size - passage.head.size(), .paced = socket.get()};
  if (passage.direction == Direction::input) {
    connection.outbox().send(protocol::reply_message(api::CallMany::Out{.send = passage.index}, true));
    transfer.from = socket;
    transfer.keeps = !pipe;
    transfer.to = std::move(pipe);
  } else {
    // The pump writes the announcement too, and so notices a caller that does not even read that.
    const api::CallMany::Out announcement{.receive = passage.index, .size = passage.size};
    transfer.head = protocol::reply_message(announcement, true) + '\0' + passage.head;
    transfer.from = std::move(pipe);
    transfer.to = socket;
  }
  connection.outbox().hold();
  pump_ = &connection.pump();
  run_ = pump_->start(std::move(transfer), std::bind_front(&PayloadPort::take_result, shared_from_this()));
}

void PayloadPort::take_result(Pump::End end, Pump::Transfer transfer) {
  const Passage passage = *std::exchange(current_, std::nullopt);
  const bool is_whole = end == Pump::End::whole && is_wanted(passage);
  if (is_whole) {
    Call& call = calls_[passage.index];
    if (passage.direction == Direction::output) call.output_size = passage.size;
    call.collected += transfer.kept.size();
    charge_->add(transfer.kept.size());
  }
  if (passage.done) passage.done({is_whole, transfer.left, std::move(transfer.kept)});
  if (end == Pump::End::whole || end == Pump::End::too_slow) return end_turn(end);

  // The rest crosses the connection without the pipe. If it was the caller that broke off, this fails at once.
  (passage.direction == Direction::input ? transfer.to : transfer.from) = {};
  transfer.keeps = false;
  run_ = pump_->start(std::move(transfer),
                      [self = shared_from_this()](Pump::End rest, const Pump::Transfer&) { self->end_turn(rest); });
}

void PayloadPort::end_turn(Pump::End end) {
  pump_ = nullptr;
  const auto connection = connection_.lock();
  if (connection && end == Pump::End::whole) {
    connection->outbox().release();
    connection->take_back();
  } else if (connection) {
    connection->cut_off(end == Pump::End::too_slow);
  }
  begin_next();
}

std::optional<std::uint64_t> PayloadPort::settle(std::size_t index) {
  Call& call = calls_.at(index);
  call.is_settled = true;
  charge_->subtract(call.collected);
  call_off_unwanted();
  return call.output_size;
}

void PayloadPort::close() {
  charge_.reset();
  call_off_unwanted();
}

void PayloadPort::call_off_unwanted() {
  if (current_ && !is_wanted(*current_)) pump_->stop(run_);
  for (auto passage = waiting_.begin(); passage != waiting_.end();) {
    if (is_wanted(*passage)) {
      ++passage;
    } else {
      call_off(std::move(*passage));
      passage = waiting_.erase(passage);
    }
  }
}

void PayloadPort::call_off(Passage passage) {
  if (!passage.done) return;
  loop_.later([done = std::move(passage.done), left = passage.size - passage.head.size()] { done({false, left}); });
}

}  // namespace bulkhead::server
