#include "server/workers/witness.hpp"

#include <sys/epoll.h>

#include <array>
#include <span>

#include "os/direct.hpp"

namespace bulkhead::server {

Result<Witness> Witness::create(int worker_stdin, int worker_stdout) {
  Witness witness;
  witness.epoll_.reset(::epoll_create1(EPOLL_CLOEXEC));
  for (const auto& [fd, events] :
       {std::pair<int, std::uint32_t>(worker_stdin, EPOLLOUT | EPOLLET), {worker_stdout, EPOLLIN}}) {
    epoll_event event{.events = events};
    if (::epoll_ctl(witness.epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) return fail_errno("cannot watch its pipes");
  }
  return witness;
}

const Witness::Testimony& Witness::ask() {
  std::array<epoll_event, 2> events{};
  const int count = os::direct::epoll_wait(epoll_.get(), events, 0);
  testimony_.has_output = false;
  for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
    if ((event.events & EPOLLOUT) != 0) testimony_.read = true;
    if ((event.events & EPOLLIN) != 0 && !testimony_.read) testimony_.wrote_first = true;
    if ((event.events & (EPOLLIN | EPOLLHUP)) != 0) testimony_.has_output = true;
  }
  return testimony_;
}

}  // namespace bulkhead::server
