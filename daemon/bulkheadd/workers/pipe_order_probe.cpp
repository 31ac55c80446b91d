#include "bulkheadd/workers/pipe_order_probe.hpp"

#include <sys/epoll.h>

#include <array>
#include <cstdint>
#include <span>

#include "common/os/direct.hpp"

namespace bulkhead::server {

Result<PipeOrderProbe> PipeOrderProbe::create(int worker_stdin, int worker_stdout) {
  PipeOrderProbe probe;
  probe.epoll_.reset(::epoll_create1(EPOLL_CLOEXEC));
  for (const auto& [fd, events] :
       {std::pair<int, std::uint32_t>(worker_stdin, EPOLLOUT | EPOLLET), {worker_stdout, EPOLLIN}}) {
    epoll_event event{.events = events};
    if (::epoll_ctl(probe.epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) return fail_errno("cannot watch its pipes");
  }
  return probe;
}

const PipeOrderProbe::Observation& PipeOrderProbe::ask() {
  std::array<epoll_event, 2> events{};
  const int count = os::direct::epoll_wait(epoll_.get(), events, 0);
  observation_.has_output = false;
  for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
    if ((event.events & EPOLLOUT) != 0) observation_.read = true;
    if ((event.events & EPOLLIN) != 0 && !observation_.read) observation_.wrote_first = true;
    if ((event.events & (EPOLLIN | EPOLLHUP)) != 0) observation_.has_output = true;
  }
  return observation_;
}

}  // namespace bulkhead::server
