#pragma once

#include <poll.h>

#include <memory>
#include <optional>

#include "cli/run/job_control.hpp"
#include "common/os/channel.hpp"

namespace bulkhead::client {

// Whether this process has something that a spawned job would lack, apart from descriptors and what the daemon can
// compare with the keeper's: namespaces and seccomp filters.
bool needs_job_in_place();

// One attempt at a job that runs in place: a child of this process, which execs once the keeper has moved it into its
// cgroups. common/protocol/in_place.hpp has the messages.
class LocalJob {
 public:
  // Without `stdio`, the child has ours.
  static Result<std::unique_ptr<LocalJob>> fork(const os::SharedFds& stdio, const JobControl& control);

  LocalJob(const JobControl& control, pid_t child, os::Channel from_child, os::Channel to_keeper,
           os::SharedFds for_keeper);
  LocalJob(const LocalJob&) = delete;
  LocalJob& operator=(const LocalJob&) = delete;
  ~LocalJob();

  [[nodiscard]] os::SharedFds take_fds_for_keeper() { return std::move(for_keeper_); }

  static constexpr std::size_t kPolled = 2;
  void prepare(std::vector<pollfd>& fds) const;
  void on_ready(std::span<const pollfd, kPolled> fds);

  // Whether it has been let go, and so needs nothing of ours any more.
  [[nodiscard]] bool has_begun() const { return has_begun_; }
  [[nodiscard]] bool is_alive() const { return !status_; }
  [[nodiscard]] std::optional<int> status() const { return status_; }  // As from wait(2).

  // Passes on a signal that this process has got, unless the child has got it too.
  void deliver(int signal);

  // After SIGCHLD. If the child has stopped, this returns the signal with which this process should stop too. If it
  // has ended, `report_end` must follow.
  [[nodiscard]] std::optional<int> follow();

  void report_end();

  // For when this process has been continued, perhaps alone.
  void resume() const;

 private:
  void tell_keeper(std::string_view message);

  [[nodiscard]] bool leads_group() const;

  const JobControl& control_;
  pid_t child_;
  std::optional<os::Channel> from_child_;  // Until it has begun.
  os::Channel to_keeper_;
  os::SharedFds for_keeper_;
  bool has_begun_ = false;
  std::optional<int> status_;
  bool has_lost_keeper_ = false;
};

}  // namespace bulkhead::client
