#pragma once

#include <poll.h>

#include <optional>
#include <span>
#include <vector>

#include "cli/output/outbox.hpp"
#include "cli/run/input_loan.hpp"

namespace bulkhead::client {

// Stands between this process's stdin and stdout and a job that may be tried again or fall back. Each attempt reads the
// same input, and only the last one's output is passed on.
//
// Input that the job does not read must stay for whoever reads next, as in `... | while read; do bulkhead run`. So the
// job is first lent a copy, and only what it has read of that is taken from our stdin.
class Replay {
 public:
  static constexpr std::uint64_t kLimit = std::uint64_t{256} << 20U;  // For each of the two.

  Replay();

  // Past the limit the present attempt goes on unspooled, and is the last. This then says why.
  [[nodiscard]] const std::optional<std::string>& obstacle() const { return obstacle_; }

  // Its stdin, stdout and stderr.
  Result<os::SharedFds> begin_attempt();
  void prepare(std::vector<pollfd>& fds) const;
  Result<> on_ready(std::span<const pollfd> fds);
  // Puts words of our own on stderr, without waiting for its reader.
  void add_remark(std::string_view remark);
  // Whether output past the limit is waiting for its reader.
  [[nodiscard]] bool is_held_up() const { return !outbox_.empty(); }
  // Passes on the last attempt's output, unless that has failed before.
  Result<> finish();

 private:
  void keep(Spool& spool, std::string_view bytes, const char* name);
  Result<> feed_job();
  Result<> lend_input();
  Result<> take_what_was_read();
  Result<std::string_view> settle_loan();
  void keep_input(std::string_view bytes);
  void take_output(std::string_view bytes);
  void pass_on_output();
  Result<> write_output();

  enum class Source { file, pipe, socket, device };  // A terminal is never replayed; each attempt reads it afresh.
  Source source_ = Source::device;
  off_t file_offset_ = 0;
  std::optional<std::string> obstacle_;

  Spool input_;
  std::uint64_t fed_ = 0;  // What this attempt has read of it.
  std::optional<InputLoan> to_job_;
  bool job_wants_more_ = false;  // Than our stdin has.
  bool is_stdin_widened_ = false;
  std::string buffer_;

  std::optional<Outlet> from_job_;
  Spool output_;
  Outbox outbox_;
  bool is_output_cut_ = false;
};

}  // namespace bulkhead::client
