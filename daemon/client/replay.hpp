#pragma once

#include <poll.h>

#include <optional>
#include <span>
#include <vector>

#include "client/spool.hpp"

namespace bulkhead::client {

// Stands between this process's stdin and stdout and a job that may be tried again or fall back. Each attempt reads the
// same input, and only the last one's output is passed on.
class Replay {
 public:
  static constexpr std::uint64_t kLimit = std::uint64_t{256} << 20U;  // For each of the two.

  Replay();

  // Past the limit the present attempt goes on unspooled, and is the last. This then says why.
  [[nodiscard]] const std::optional<std::string>& obstacle() const { return obstacle_; }

  // Its stdin, stdout and stderr.
  Result<os::SharedFds> begin_attempt();

  void prepare(std::vector<pollfd>& fds);
  Result<> on_ready(std::span<const pollfd> fds);

  // Passes on the last attempt's output.
  Result<> finish();

 private:
  void keep(Spool& spool, std::string_view bytes, const char* name);
  Result<> read_input();
  Result<> feed_job();
  Result<bool> take_output();

  std::optional<off_t> file_offset_;  // A plain file is read again from here.
  bool is_device_ = false;            // A terminal is never replayed, and each attempt reads it afresh.
  std::optional<std::string> obstacle_;

  Spool input_;
  bool input_ended_ = false;
  std::uint64_t fed_ = 0;
  std::string unfed_;
  os::Fd to_job_;
  os::SharedFd job_input_;  // Held, so that a job that closes its stdin cannot cause a SIGPIPE here.

  std::optional<Outlet> from_job_;
  Spool output_;
};

}  // namespace bulkhead::client
