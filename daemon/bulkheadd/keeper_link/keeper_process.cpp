#include "bulkheadd/keeper_link/keeper_process.hpp"

#include <spawn.h>
#include <unistd.h>

#include <cstdio>

#include "common/base/text.hpp"
#include "common/os/file.hpp"
#include "common/os/process.hpp"

namespace bulkhead::server {
namespace {

std::string log_path(const std::string& state_dir) { return state_dir + "/keeper.log"; }

}  // namespace

Result<pid_t> spawn_keeper(const std::string& state_dir) {
  const std::string program = TRY(os::sibling_program("bulkhead-keeper"));
  const Words words{program, "--state-dir", state_dir, "--spawned"};
  const os::Fd null = TRY(os::open_dev_null());
  // The last keeper's may say why it died. There is none at the first start.
  static_cast<void>(std::rename(log_path(state_dir).c_str(), (log_path(state_dir) + ".old").c_str()));
  const os::Fd log = os::open_file(log_path(state_dir), O_WRONLY | O_CREAT | O_TRUNC).value_or(os::Fd());
  Words environment;
  for (char** entry = ::environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("NOTIFY_SOCKET=")) environment.add(*entry);
  }

  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, null.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, null.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, log ? log.get() : null.get(), STDERR_FILENO);
  ::posix_spawn_file_actions_addchdir_np(&actions, "/");
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t child = 0;
  const int error = ::posix_spawn(&child, program.c_str(), &actions, &attributes, os::exec_array(words).data(),
                                  os::exec_array(environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return fail("cannot run {}: {}", printable(program), describe_errno(error));
  return child;
}

std::string read_keeper_log(const std::string& state_dir) {
  return std::string(trim(os::read_file(log_path(state_dir)).value_or("")));
}

}  // namespace bulkhead::server
