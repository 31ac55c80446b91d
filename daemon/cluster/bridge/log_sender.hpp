#pragma once

#include "cluster/bridge/local_daemon.hpp"
#include "cluster/jetstream/cluster.hpp"

namespace bulkhead::bridge {

// Copies a job's log from the daemon to the cluster.
//
// Only the start of an attempt's output is sent as it comes. The rest waits for the attempt's end, by when the daemon
// has cut it to `history.job_output`. So a job that writes without end cannot push the others out of the stream.
class LogSender {
 public:
  LogSender(const cluster::Cluster& cluster, LocalDaemon& daemon, JobId id, unsigned earlier_attempts)
      : cluster_(cluster), daemon_(daemon), id_(id), earlier_attempts_(earlier_attempts) {}

  // Goes on where an earlier bridge has stopped.
  Result<> resume();

  // Sends what the attempts of `local` have written, and no later one's. Returns false if `deadline` came first.
  Result<bool> send(const api::Job& local, Instant deadline);

 private:
  Result<> send_in_pieces(cluster::LogPiece piece, std::string_view output);

  const cluster::Cluster& cluster_;
  LocalDaemon& daemon_;
  JobId id_;
  unsigned earlier_attempts_;
  unsigned attempt_ = 1;  // As the daemon counts.
  std::uint64_t offset_ = 0;
  std::size_t longest_piece_ = std::size_t{128} << 10U;  // With any escapes it fits a server's default of 1 MiB.
};

}  // namespace bulkhead::bridge
