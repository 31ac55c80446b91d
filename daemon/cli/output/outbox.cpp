#include "cli/output/outbox.hpp"

#include <unistd.h>

#include <array>
#include <csignal>

#include "cli/client/signals.hpp"
#include "common/os/signal.hpp"

namespace bulkhead::client {

Failure cut_short_by(int signal) { return Failure(Error{"the output was cut short", -signals::status_for(signal)}); }

void Outbox::add(int fd, Spool spool) {
  if (spool.size() == 0 || broken_.contains(fd)) return;
  const bool is_spliced = sink_for(fd).is_pipe() && spool.has_ample_room();
  // Half the cost of a narrow pipe is in waking its two ends.
  constexpr std::size_t kWidePipe = std::size_t{1} << 20U;
  if (is_spliced && spool.size() > 8 * kWidePipe) widen_pipe(fd, kWidePipe);
  parcels_.push_back({.fd = fd, .spool = std::move(spool), .is_spliced = is_spliced});
}

void Outbox::add(int fd, std::string_view bytes) {
  Spool spool;
  spool.append(bytes);
  add(fd, std::move(spool));
}

Result<> Outbox::write_some() {
  constexpr int kMostWrites = 16;  // A file is always ready, however slow its disk.
  for (int writes = 0; writes < kMostWrites && !empty(); ++writes) {
    Parcel& parcel = parcels_.front();
    const int fd = parcel.fd;
    if (auto written = write_piece(parcel); !written) {
      if (written.error().number == EAGAIN) break;
      broken_.insert(fd);
      std::erase_if(parcels_, [fd](const Parcel& other) { return other.fd == fd; });
      return written;
    }
    if (parcel.piece.empty() && parcel.taken == parcel.spool.size()) parcels_.pop_front();
  }
  return {};
}

Result<> Outbox::write_piece(Parcel& parcel) {
  constexpr std::size_t kPiece = 262144;
  if (parcel.is_spliced && parcel.piece.empty()) {
    const ssize_t count = parcel.spool.splice(parcel.taken, parcel.fd);
    if (count < 0 && errno == EAGAIN) return fail_errno("the pipe is full");
    if (count > 0) {
      parcel.taken += count;
      return {};
    }
  }
  if (parcel.piece.empty()) {
    parcel.piece = TRY(parcel.spool.read(parcel.taken, kPiece, buffer_));
    parcel.taken += parcel.piece.size();
    // The output may go to the disk that the spool filled.
    if (!parcel.is_spliced) parcel.spool.release_before(parcel.taken);
  }
  const ssize_t count = sink_for(parcel.fd).write(parcel.piece);
  if (count < 0) return fail_errno("cannot write to {}", parcel.fd == STDOUT_FILENO ? "stdout" : "stderr");
  parcel.piece.remove_prefix(count);
  return {};
}

Result<> Outbox::finish() {
  for (TRY(write_some()); !empty(); TRY(write_some())) {
    std::array ready{pollfd{next_fd(), POLLOUT}};
    signals::poll(ready, std::nullopt);
    for (const int signal : signals::take()) {
      if (signal == SIGTSTP) signals::suspend(signal);
      if (os::ends_a_program(signal)) return cut_short_by(signal);
    }
  }
  return {};
}

}  // namespace bulkhead::client
