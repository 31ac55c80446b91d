#pragma once

#include <sys/types.h>
#include <termios.h>

#include "common/os/fd.hpp"

namespace bulkhead::client {

// The controlling terminal, if there is one, as a job that runs in place shares it.
//
// A shell makes a command the leader of a process group, and programs such as timeout and dash rely on that. So a
// client that is all of a shell's job does the same for its child. In a pipeline or a script, the group is others' too.
class JobControl {
 public:
  explicit JobControl(bool may_make_group);

  [[nodiscard]] bool has_terminal() const { return static_cast<bool>(terminal_); }
  [[nodiscard]] bool makes_group() const { return makes_group_; }
  [[nodiscard]] bool is_in_foreground() const;

  // In the child.
  void enter_group() const;

  // Both do nothing unless the other has the terminal.
  void hand_over(pid_t group) const;
  void take_back(pid_t group) const;

  // For a job that was ended before it could.
  void restore_modes() const;

 private:
  os::Fd terminal_;
  termios modes_{};
  bool has_modes_ = false;
  bool makes_group_ = false;
};

}  // namespace bulkhead::client
