#pragma once

#include <memory>
#include <string>

#include "common/os/fd.hpp"

namespace bulkhead::server {

// Two named pipes that a worker may use in place of its stdin and stdout, which it shares with its loggers and
// children. They have names because Java can neither receive a descriptor nor move one.
//
// They lie in a folder with a secret name beside the socket, since the daemon may lack the right to give them to the
// worker's user. Each is named by the inode of the pipe that it replaces, so a process behind a filter finds neither.
class WorkerPipes {
 public:
  static Result<std::unique_ptr<WorkerPipes>> make(const std::string& socket, int worker_stdin, int worker_stdout);

  // Those of a daemon that crashed.
  static void remove_leftovers(const std::string& socket);

  explicit WorkerPipes(std::string folder) : folder_(std::move(folder)) {}
  WorkerPipes(const WorkerPipes&) = delete;
  WorkerPipes& operator=(const WorkerPipes&) = delete;
  ~WorkerPipes();  // Removes the names. Whoever has a pipe open keeps it.

  [[nodiscard]] const std::string& folder() const { return folder_; }

  // The daemon's ends, which do not block.
  [[nodiscard]] const os::SharedFd& requests() const { return requests_; }
  [[nodiscard]] const os::SharedFd& answers() const { return answers_; }

 private:
  std::string folder_;
  os::SharedFd requests_;
  os::SharedFd answers_;
};

}  // namespace bulkhead::server
