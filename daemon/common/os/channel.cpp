#include "common/os/channel.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "common/base/invariant.hpp"
#include "common/base/payload.hpp"
#include "common/base/units.hpp"
#include "common/os/direct.hpp"

namespace bulkhead::os {
namespace {

using Length = std::uint32_t;

constexpr std::size_t kReadSize = 65536;
constexpr std::size_t kMostWrittenAtOnce = 4 * kReadSize;

// From here on the input gets all the address space that it may need, so that it is never moved again.
constexpr std::size_t kLargeInput = std::size_t{1} << 20U;
constexpr std::size_t kLargestReservation = std::size_t{64} << 20U;

struct alignas(cmsghdr) ControlBuffer : std::array<char, CMSG_SPACE(kMostFdsInAMessage * sizeof(int))> {};

SharedFds received_fds(const msghdr& header, const FdMeter& meter) {
  SharedFds fds;
  const cmsghdr* control = CMSG_FIRSTHDR(&header);
  if (control == nullptr || control->cmsg_type != SCM_RIGHTS) return fds;
  for (std::size_t offset = 0; CMSG_LEN(offset) < control->cmsg_len; offset += sizeof(int)) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(control) + offset, sizeof number);
    fds.push_back(SharedFd::foreign(Fd(number), meter));
  }
  return fds;
}

}  // namespace

Channel::Intake Channel::fill() {
  std::array<char, kReadSize> bytes;  // NOLINT(*-member-init)
  ControlBuffer control;              // NOLINT(*-member-init)
  iovec data{bytes.data(), bytes.size()};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  const ssize_t count = direct::recvmsg(fd(), header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return Intake::nothing;
  if (count <= 0) return Intake::end;

  compact();
  if (input_.size() > kLargeInput) input_.reserve(std::min(longest_, kLargestReservation) + 2 * kReadSize);
  input_.append(bytes.data(), count);
  Arrival arrival{input_.size(), received_fds(header, bounds_.meter), (header.msg_flags & MSG_CTRUNC) != 0};
  if (arrival.fds.size() > bounds_.most - held_fds_) arrival = {arrival.end, {}, true};
  held_fds_ += arrival.fds.size();
  if (arrival.lost || !arrival.fds.empty()) arrivals_.push_back(std::move(arrival));
  return Intake::data;
}

Result<std::optional<Channel::Message>> Channel::next() {
  std::size_t start = taken_;
  std::size_t length = 0;
  std::size_t end = 0;
  if (framing_ == Framing::nul_terminated) {
    searched_ = std::min(input_.find('\0', std::max(searched_, taken_)), input_.size());
    length = searched_ - start;
    end = searched_ + 1;
  } else {
    if (unread() < sizeof(Length)) return std::nullopt;
    Length prefix = 0;
    std::memcpy(&prefix, &input_[taken_], sizeof prefix);
    start += sizeof prefix;
    length = prefix;
    end = start + length;
  }
  if (length > longest_) return fail("a message may be at most {} long", format_size(longest_));
  if (end > input_.size()) return std::nullopt;
  return take(start, length, end);
}

Channel::Message Channel::take(std::size_t start, std::size_t length, std::size_t end) {
  Message message;
  for (; !arrivals_.empty() && arrivals_.front().end <= end; arrivals_.pop_front()) {
    Arrival& arrival = arrivals_.front();
    message.fds_lost = message.fds_lost || arrival.lost || !message.fds.empty();
    held_fds_ -= arrival.fds.size();
    message.fds = std::move(arrival.fds);
  }
  taken_ = end;
  if (length > kLargeInput) {
    message.body.swap(input_);
    input_ = message.body.substr(end);
    message.body.resize(start + length);
    message.body.erase(0, start);
    forget_taken();
  } else {
    message.body = input_.substr(start, length);
    if (unread() == 0) compact();
  }
  return message;
}

std::string_view Channel::take_bytes(std::size_t most) {
  const std::string_view bytes = std::string_view(input_).substr(taken_, most);
  taken_ += bytes.size();
  return bytes;
}

void Channel::compact() {
  if (taken_ == 0) return;
  input_.erase(0, taken_);
  if (input_.empty() && input_.capacity() > 1024) input_.shrink_to_fit();  // Thousands of connections wait idle.
  forget_taken();
}

void Channel::forget_taken() {
  for (Arrival& arrival : arrivals_) arrival.end -= taken_;
  searched_ -= std::min(searched_, taken_);
  taken_ = 0;
}

std::string& Channel::open_chunk(SharedFds fds) {
  INVARIANT(fds.size() <= kMostFdsInAMessage);
  const bool has_fds = !fds.empty();
  if (has_fds || output_.empty() || output_.back().sealed || output_.back().written > 0 ||
      output_.back().bytes.size() > kMostBytesOnALoop) {
    output_.push_back({.fds = std::move(fds), .sealed = has_fds});
  }
  return output_.back().bytes;
}

void Channel::begin_message(std::string& bytes, std::size_t length) {
  queued_ += length;
  if (framing_ != Framing::length_prefixed) return;
  const auto prefix = static_cast<Length>(length);
  bytes.append(reinterpret_cast<const char*>(&prefix), sizeof prefix);
  queued_ += sizeof prefix;
}

void Channel::end_message(std::string& bytes) {
  if (framing_ != Framing::nul_terminated) return;
  bytes += '\0';
  queued_ += 1;
}

void Channel::send(std::string_view body, SharedFds fds) {
  std::string& bytes = open_chunk(std::move(fds));
  if (bytes.empty()) bytes.reserve(sizeof(Length) + body.size());
  begin_message(bytes, body.size());
  bytes += body;
  end_message(bytes);
}

void Channel::send_large(std::string body, SharedFds fds) {
  std::string& head = open_chunk(std::move(fds));
  begin_message(head, body.size());
  if (head.empty()) {
    head = std::move(body);
    output_.back().sealed = true;
  } else {
    output_.push_back({.bytes = std::move(body), .sealed = true});
  }
  if (framing_ == Framing::nul_terminated) end_message(open_chunk({}));
}

void Channel::send_part(std::string part) {
  INVARIANT(framing_ == Framing::nul_terminated);
  queued_ += part.size();
  output_.push_back({.bytes = std::move(part), .sealed = true});
}

Result<> Channel::flush() {
  const std::uint64_t enough = sent_ + kMostWrittenAtOnce;
  while (!output_.empty() && sent_ < enough) {
    Chunk& chunk = output_.front();
    std::vector<int> numbers;
    std::ranges::transform(chunk.fds, std::back_inserter(numbers), &SharedFd::get);
    const ssize_t count =
        send_with_fds(fd(), std::string_view(chunk.bytes).substr(chunk.written, kMostWrittenAtOnce), numbers);
    if (count < 0) return errno == EAGAIN || errno == EINTR ? Result<>() : fail_errno("cannot send");
    chunk.fds.clear();
    chunk.written += count;
    sent_ += count;
    if (chunk.written == chunk.bytes.size()) output_.pop_front();
  }
  return {};
}

void Channel::discard_output() {
  output_.clear();
  sent_ = queued_;
}

}  // namespace bulkhead::os
