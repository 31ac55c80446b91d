// The descriptors that a job starts with.
#pragma once

#include "common/protocol/keeper_protocol.hpp"
#include "keeper/launch/launcher.hpp"
#include "keeper/output/capture.hpp"

namespace bulkhead::keeper {

// Those that came with a launch, by their use.
struct PassedFds {
  std::array<os::SharedFd, 3> stdio;
  os::SharedFd socket;
  os::SharedFd pidfd;
  os::SharedFd folder;
  os::SharedFd input;
  os::SharedFd words;

  static Result<PassedFds> sort(const Launch& order, const os::SharedFds& fds);
};

struct Streams {
  std::array<os::SharedFd, 3> stdio;
  std::shared_ptr<Capture> capture;  // Where the keeper reads the output.

  // `to_writer` takes the output that goes to the user's file.
  static Result<Streams> open(const Launch& order, const PassedFds& passed, const os::SharedFd& to_writer);
};

// A job can open /dev/stdout by name only if the pipe is its user's.
Result<os::Pipe> make_pipe_for(const Identity& user);

}  // namespace bulkhead::keeper
