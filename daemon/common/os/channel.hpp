#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/result.hpp"
#include "common/os/fd.hpp"
#include "common/os/socket.hpp"

namespace bulkhead::os {

// Messages with descriptors, over a non-blocking stream socket. Descriptors ride on their message's first byte.
class Channel {
 public:
  enum class Framing { nul_terminated, length_prefixed };

  struct Message {
    std::string body;
    SharedFds fds;
    bool fds_lost = false;  // Some did not arrive: there were too many, or this process has run out.
  };

  enum class Intake { data, nothing, end };

  // What a peer may make this process hold before its messages are taken. Further descriptors are closed, and lost.
  struct FdBounds {
    FdMeter meter;
    std::size_t most;
  };

  // For a peer that is trusted.
  Channel(Fd socket, Framing framing, std::size_t longest_message)
      : Channel(SharedFd(std::move(socket)), framing, longest_message, {nullptr, SIZE_MAX}) {}

  Channel(SharedFd socket, Framing framing, std::size_t longest_message, FdBounds bounds)
      : socket_(std::move(socket)), framing_(framing), longest_(longest_message), bounds_(std::move(bounds)) {}

  [[nodiscard]] int fd() const { return socket_.get(); }
  [[nodiscard]] const SharedFd& socket() const { return socket_; }

  // Reads once.
  Intake fill();

  // The next message that has arrived whole. Fails as soon as one is known to be too long.
  Result<std::optional<Message>> next();

  // Bytes that have arrived and are no message. They last until the channel is used again.
  std::string_view take_bytes(std::size_t most);

  [[nodiscard]] std::size_t unread() const { return input_.size() - taken_; }
  [[nodiscard]] bool holds_fds() const { return !arrivals_.empty(); }

  void send(std::string_view body, SharedFds fds = {});

  // As `send`, without a copy.
  void send_large(std::string body, SharedFds fds = {});

  // The start or the middle of a message that ends with a NUL. `send` ends it.
  void send_part(std::string part);

  // Writes what the socket takes, but not so much that it holds up a loop.
  // ETOOMANYREFS means that this user has too many descriptors in flight for now.
  Result<> flush();
  void discard_output();
  [[nodiscard]] std::size_t unsent() const { return queued_ - sent_; }
  [[nodiscard]] std::uint64_t total_sent() const { return sent_; }

 private:
  // What came with the read that ended at `end`. The kernel ends a read with the bytes that carry descriptors, but may
  // begin it with earlier messages, so they belong to the message that holds the read's last byte.
  struct Arrival {
    std::size_t end = 0;
    SharedFds fds;
    bool lost = false;
  };

  struct Chunk {
    std::string bytes;
    SharedFds fds;
    bool sealed = false;  // It is large, or has or had descriptors, so no later message may share its write.
    std::size_t written = 0;
  };

  std::string& open_chunk(SharedFds fds);
  void begin_message(std::string& bytes, std::size_t length);
  void end_message(std::string& bytes);
  Message take(std::size_t start, std::size_t length, std::size_t end);
  void compact();
  void forget_taken();

  SharedFd socket_;
  Framing framing_;
  std::size_t longest_;
  FdBounds bounds_;

  std::string input_;
  std::size_t taken_ = 0;
  std::size_t searched_ = 0;
  std::list<Arrival> arrivals_;
  std::size_t held_fds_ = 0;  // In those.

  std::list<Chunk> output_;
  std::uint64_t queued_ = 0;
  std::uint64_t sent_ = 0;
};

}  // namespace bulkhead::os
