#include "bulkheadd/rpc/outbox.hpp"

namespace bulkhead::server {

Outbox::~Outbox() {
  for (Entry& entry : waiting_) {
    if (entry.flushed) with_link_.push_back(std::move(entry.flushed));
  }
  for (Flushed& task : with_link_) loop_.later([task = std::move(task)] { task(false); });
}

void Outbox::send(std::string message, Haste haste) {
  const std::size_t weight = message.size();
  if (!waiting_.empty()) return wait_in_line({.weight = weight, .message = std::move(message)});
  if (haste == Haste::soon) {
    link_.send_soon(message);
  } else {
    link_.send(message);
  }
  update_charge();
}

void Outbox::send(Encoder encoder, std::size_t weight) {
  wait_in_line({.weight = weight, .encoder = std::make_shared<Encoder>(std::move(encoder))});
  if (waiting_.size() == 1) encode_next_piece();
}

void Outbox::after_flush(Flushed task) {
  if (waiting_.empty()) return watch_link(std::move(task));
  wait_in_line({.flushed = std::move(task)});
}

void Outbox::wait_in_line(Entry entry) {
  waiting_bytes_ += entry.weight;
  waiting_.push_back(std::move(entry));
  update_charge();
}

void Outbox::watch_link(Flushed task) {
  with_link_.push_back(std::move(task));
  link_.after_flush(lifetime_.guard([this] {
    const Flushed first = std::move(with_link_.front());
    with_link_.pop_front();
    first(!link_.has_lost_output());
  }));
}

void Outbox::encode_next_piece() {
  loop_.offload(
      thread_, [encoder = waiting_.front().encoder] { return (*encoder)(); },
      lifetime_.guard([this](Piece piece) { take_piece(std::move(piece)); }));
}

void Outbox::take_piece(Piece piece) {
  if (piece.is_last || link_.has_lost_output()) {
    link_.send_large(std::move(piece.bytes));
    return go_on();
  }
  link_.send_part(std::move(piece.bytes));
  link_.after_flush(lifetime_.guard([this] { encode_next_piece(); }));
}

// The first has been encoded or released.
void Outbox::go_on() {
  do {
    Entry entry = std::move(waiting_.front());
    waiting_.pop_front();
    waiting_bytes_ -= entry.weight;
    if (!entry.message.empty()) link_.send(entry.message);
    if (entry.flushed) watch_link(std::move(entry.flushed));
  } while (!waiting_.empty() && !waiting_.front().encoder);
  update_charge();
  if (!waiting_.empty()) link_.after_flush(lifetime_.guard([this] { encode_next_piece(); }));
}

}  // namespace bulkhead::server
