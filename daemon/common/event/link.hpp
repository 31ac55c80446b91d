#pragma once

#include <list>
#include <memory>
#include <optional>

#include "common/event/loop.hpp"
#include "common/os/channel.hpp"

namespace bulkhead::event {

// A channel that the loop drives. What is sent goes out together, when the loop is next idle.
class Link {
 public:
  struct Callbacks {
    Task on_input;            // `next` may have a message. It must not destroy the link.
    Task on_close;            // The peer is gone, and `next` has the rest of what it sent. It may destroy the link.
    Task on_flush = nullptr;  // Less is unsent than before. It must not use the link.
  };

  Link(Loop& loop, os::Channel channel, Callbacks callbacks);

  Result<std::optional<os::Channel::Message>> next() { return channel_.next(); }
  void send(std::string_view body, os::SharedFds fds = {});
  void send_large(std::string body, os::SharedFds fds = {});
  void send_part(std::string part);

  // As `send`, but it may wait a moment for company, which saves the peer a wake-up.
  void send_soon(std::string_view body);
  // Runs `task` once all that has been sent so far is with the kernel. If the link is destroyed first, so is the task.
  void after_flush(Task task);
  void flush();

  void set_reading(bool reading);

  // The peer will send no more, but may still be reading.
  [[nodiscard]] bool input_ended() const { return input_ended_; }
  [[nodiscard]] bool has_lost_output() const { return has_lost_output_; }
  [[nodiscard]] const os::Channel& channel() const { return channel_; }

 private:
  void on_events(std::uint32_t events);
  void close();
  void flush_after_a_moment();
  void update_events();

  Loop& loop_;
  os::Channel channel_;
  Callbacks callbacks_;
  std::optional<Watch> watch_;  // Until the peer is gone.
  IdleCallback idle_callback_;
  std::unique_ptr<Timer> timer_;
  std::list<std::pair<std::uint64_t, Task>> flush_tasks_;
  bool reading_ = true;
  bool input_ended_ = false;
  bool socket_full_ = false;
  bool has_lost_output_ = false;
};

}  // namespace bulkhead::event
