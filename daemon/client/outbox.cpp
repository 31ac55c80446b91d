#include "client/outbox.hpp"

#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>

#include "client/signals.hpp"
#include "os/signal.hpp"

namespace bulkhead::client {

void Outbox::add(int fd, Spool spool) {
  if (spool.size() > 0) parcels_.push_back({fd, std::move(spool)});
}

// The descriptors are shared with other processes, so they must stay blocking. One that is ready takes PIPE_BUF bytes.
Result<> Outbox::write_some() {
  while (!empty()) {
    const Parcel& parcel = parcels_.front();
    if (pollfd ready{parcel.fd, POLLOUT}; ::poll(&ready, 1, 0) <= 0) break;
    const std::string piece = TRY(parcel.spool.read(written_, PIPE_BUF));
    const ssize_t count = ::write(parcel.fd, piece.data(), piece.size());
    if (count < 0) return errno == EAGAIN ? Result<>() : fail_errno("cannot write the output");
    written_ += count;
    if (written_ < parcel.spool.size()) continue;
    parcels_.pop_front();
    written_ = 0;
  }
  return {};
}

Result<> Outbox::finish() {
  for (TRY(write_some()); !empty(); TRY(write_some())) {
    std::array ready{pollfd{next_fd(), POLLOUT}};
    signals::poll(ready, std::nullopt);
    for (const int signal : signals::take()) {
      if (signal == SIGTSTP) signals::suspend();
      if (os::ends_a_program(signal)) return Failure(Error{"the output was cut short", -signals::status_for(signal)});
    }
  }
  return {};
}

}  // namespace bulkhead::client
