#include "common/event/link.hpp"

#include <sys/epoll.h>

namespace bulkhead::event {

Link::Link(Loop& loop, os::Channel channel, Callbacks callbacks)
    : loop_(loop),
      channel_(std::move(channel)),
      callbacks_(std::move(callbacks)),
      watch_(std::in_place, loop, channel_.fd(), EPOLLIN, [this](std::uint32_t events) { on_events(events); }),
      idle_callback_(loop, [this] { flush(); }) {}

void Link::send(std::string_view body, os::SharedFds fds) {
  channel_.send(body, std::move(fds));
  if (!socket_full_) idle_callback_.await();
}

void Link::send_large(std::string body, os::SharedFds fds) {
  channel_.send_large(std::move(body), std::move(fds));
  if (!socket_full_) idle_callback_.await();
}

void Link::send_part(std::string part) {
  channel_.send_part(std::move(part));
  if (!socket_full_) idle_callback_.await();
}

void Link::send_soon(std::string_view body) {
  channel_.send(body);
  flush_after_a_moment();
}

void Link::flush_after_a_moment() {
  if (!timer_) timer_ = std::make_unique<Timer>(loop_, [this] { flush(); });
  timer_->set_no_later_than(clock_now() + 5ms);
}

void Link::after_flush(Task task) {
  flush_tasks_.emplace_back(channel_.total_sent() + channel_.unsent(), std::move(task));
  if (channel_.unsent() == 0) idle_callback_.await();  // Otherwise a flush is on its way.
}

void Link::flush() {
  const auto flushed = channel_.flush();
  if (!flushed && flushed.error().number == ETOOMANYREFS) {
    flush_after_a_moment();  // No event announces the end of this condition.
  } else if (!flushed) {
    channel_.discard_output();  // The peer is gone, which reading will find.
    has_lost_output_ = true;
  }
  socket_full_ = flushed && channel_.unsent() > 0;
  update_events();
  if (callbacks_.on_flush) callbacks_.on_flush();
  for (; !flush_tasks_.empty() && flush_tasks_.front().first <= channel_.total_sent(); flush_tasks_.pop_front()) {
    loop_.later(std::move(flush_tasks_.front().second));
  }
}

void Link::set_reading(bool reading) {
  reading_ = reading;
  update_events();
}

void Link::update_events() {
  if (watch_) watch_->set_events((reading_ && !input_ended_ ? EPOLLIN : 0U) | (socket_full_ ? EPOLLOUT : 0U));
}

void Link::on_events(std::uint32_t events) {
  if ((events & EPOLLOUT) != 0) flush();
  if (reading_ && !input_ended_) {
    if (events == EPOLLOUT) return;
    input_ended_ = channel_.fill() == os::Channel::Intake::end;
    if (!input_ended_) return callbacks_.on_input();
    update_events();
    if ((events & (EPOLLHUP | EPOLLERR)) == 0) return callbacks_.on_input();
  }
  if ((events & (EPOLLHUP | EPOLLERR)) != 0) close();
}

// The socket's buffer bounds what is left to read.
void Link::close() {
  while (!input_ended_) input_ended_ = channel_.fill() != os::Channel::Intake::data;
  watch_.reset();
  flush();
  Task(callbacks_.on_close)();
}

}  // namespace bulkhead::event
