#include "server/workers/witness.hpp"

#include <sys/epoll.h>

#include <array>

namespace bulkhead::server {

Result<Witness> Witness::create(int worker_stdin, int worker_stdout) {
  Witness witness;
  witness.epoll_.reset(::epoll_create1(EPOLL_CLOEXEC));
  for (const auto& [fd, readiness] : {std::pair(worker_stdin, EPOLLOUT), {worker_stdout, EPOLLIN}}) {
    epoll_event event{.events = readiness | EPOLLET, .data = {.u32 = readiness}};
    if (::epoll_ctl(witness.epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) return fail_errno("cannot watch its pipes");
  }
  return witness;
}

Witness::First Witness::ask() const {
  std::array<epoll_event, 2> events{};
  const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  for (int index = 0; index < count; ++index) {
    const epoll_event& event = events.at(index);
    if ((event.events & event.data.u32) != 0) return event.data.u32 == EPOLLIN ? First::write : First::read;
  }
  return First::neither;
}

}  // namespace bulkhead::server
