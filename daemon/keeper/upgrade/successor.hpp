// The installed program, which the keeper becomes in an upgrade.
//
// An exec cannot be taken back. So the program is first run as a child with --check-state, and given the keeper's
// state. It is held open from then on, so that the one that passed is the one that takes over.
#pragma once

#include "common/base/bytes.hpp"
#include "common/event/loop.hpp"
#include "common/protocol/keeper_state.hpp"

namespace bulkhead::keeper {

class Successor {
 public:
  // `command` is how this keeper was started, with the installed program's path first.
  Successor(event::Loop& loop, Words command);

  // Whether it is another file than the one that runs, and than the last that failed.
  [[nodiscard]] bool is_new() const;

  // `done` is called later.
  void check(const saved::Keeper& state, std::function<void(Result<>)> done);

  // After a check that passed. It returns only if it fails, and then has changed nothing.
  Error become(const saved::Keeper& state);

 private:
  struct FileIdentity {
    dev_t device = 0;
    ino_t inode = 0;
    std::int64_t changed = 0;

    static std::optional<FileIdentity> of(const std::string& path);
    bool operator==(const FileIdentity&) const = default;
  };

  struct Check {
    os::Fd process;
    os::Fd output;
    std::unique_ptr<event::Watch> watch;
    std::string said;
  };

  Result<> start_check(const saved::Keeper& state);
  void read_verdict();
  void end_check(Result<> verdict);

  event::Loop& loop_;
  Words command_;
  std::string path_;
  os::Fd program_;
  std::optional<FileIdentity> tried_;
  std::optional<Check> check_;
  std::function<void(Result<>)> done_;
  event::Timer patience_;
};

// The other side of both. The state is on stdin for the check, and in the descriptor of --resume for the exec.
Result<saved::Keeper> read_state(int fd);
Result<> answer_check();

}  // namespace bulkhead::keeper
