#include "cli/run/job_control.hpp"

#include <unistd.h>

#include "cli/client/pipeline.hpp"
#include "common/os/file.hpp"

namespace bulkhead::client {

JobControl::JobControl(bool may_make_group)
    : terminal_(os::open_file("/dev/tty", O_RDONLY | O_NONBLOCK).value_or(os::Fd())) {
  const bool is_in_a_pipeline = pipe_at(STDIN_FILENO) || pipe_at(STDOUT_FILENO) || pipe_at(STDERR_FILENO);
  makes_group_ = may_make_group && terminal_ && ::getpgrp() == ::getpid() && !is_in_a_pipeline;
  has_modes_ = is_in_foreground() && ::tcgetattr(terminal_.get(), &modes_) == 0;
}

bool JobControl::is_in_foreground() const { return terminal_ && ::tcgetpgrp(terminal_.get()) == ::getpgrp(); }

void JobControl::enter_group() const {
  if (!makes_group_) return;
  const bool takes_terminal = is_in_foreground();
  ::setpgid(0, 0);
  if (takes_terminal) ::tcsetpgrp(terminal_.get(), ::getpid());
}

void JobControl::hand_over(pid_t group) const {
  if (makes_group_ && is_in_foreground()) ::tcsetpgrp(terminal_.get(), group);
}

void JobControl::take_back(pid_t group) const {
  if (terminal_ && ::tcgetpgrp(terminal_.get()) == group) ::tcsetpgrp(terminal_.get(), ::getpgrp());
}

void JobControl::restore_modes() const {
  if (has_modes_ && is_in_foreground()) ::tcsetattr(terminal_.get(), TCSANOW, &modes_);
}

}  // namespace bulkhead::client
