#pragma once

#include <list>

#include "bulkheadd/rpc/budget.hpp"
#include "common/base/lifetime.hpp"
#include "common/event/link.hpp"

namespace bulkhead::server {

// The replies on one connection, in order. A large one is encoded on another thread, and only as fast as it is read.
class Outbox {
 public:
  enum class Haste { now, soon };
  using Flushed = std::function<void(bool has_arrived)>;

  struct Piece {
    std::string bytes;
    bool is_last = true;
  };

  // Makes the next piece of one message, on another thread.
  using Encoder = std::function<Piece()>;

  Outbox(event::Loop& loop, event::Link& link, os::Background& thread, Budget::Account& account)
      : loop_(loop), link_(link), thread_(thread), charge_(account) {}
  Outbox(const Outbox&) = delete;
  Outbox& operator=(const Outbox&) = delete;
  ~Outbox();

  void send(std::string message, Haste haste = Haste::now);

  // `weight` is the memory that `encoder` holds.
  void send(Encoder encoder, std::size_t weight);

  // Always runs `task`, though never before this returns: when the kernel has all replies so far, or never will.
  void after_flush(Flushed task);

  // Later replies wait until `release`. None may be waiting yet.
  void hold() { wait_in_line({}); }
  void release() { go_on(); }

  [[nodiscard]] std::size_t unsent() const { return waiting_bytes_ + link_.channel().unsent(); }
  void update_charge() { charge_.set(unsent()); }

 private:
  // A message, an encoder or a task. With none, it is a hold.
  struct Entry {
    std::size_t weight = 0;
    std::string message = {};
    std::shared_ptr<Encoder> encoder = {};
    Flushed flushed = {};
  };

  void wait_in_line(Entry entry);
  void go_on();
  void encode_next_piece();
  void take_piece(Piece piece);
  void watch_link(Flushed task);

  event::Loop& loop_;
  event::Link& link_;
  os::Background& thread_;
  Budget::Charge charge_;
  std::list<Entry> waiting_;  // The first is being encoded, or is a hold.
  std::size_t waiting_bytes_ = 0;
  std::list<Flushed> with_link_;
  Lifetime lifetime_;
};

}  // namespace bulkhead::server
