#include "bulkheadd/workers/worker_pipes.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "common/base/text.hpp"
#include "common/os/file.hpp"

namespace bulkhead::server {
namespace {

std::string folder_for_pipes(const std::string& socket) { return socket + ".workers"; }

// The socket may lie in a folder that others can write to.
bool is_own_folder(const std::string& path) {
  struct stat status {};
  return ::lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == ::geteuid();
}

Result<std::string> make_named_pipe(const std::string& folder, int replaced) {
  struct stat status {};
  ::fstat(replaced, &status);
  std::string path = text("{}/{}", folder, status.st_ino);
  if (::mkfifo(path.c_str(), 0600) != 0 || ::chmod(path.c_str(), 0666) != 0) return fail_errno("cannot make a pipe");
  return path;
}

}  // namespace

Result<std::unique_ptr<WorkerPipes>> WorkerPipes::make(const std::string& socket, int worker_stdin, int worker_stdout) {
  const std::string parent = folder_for_pipes(socket);
  TRY(os::make_folders(parent, 0711));
  if (!is_own_folder(parent)) return fail("{} is not a folder of the daemon's user", printable(parent));
  auto pipes =
      std::make_unique<WorkerPipes>(text("{}/{:016x}{:016x}", parent, os::random_number(), os::random_number()));
  TRY(os::make_folders(pipes->folder_, 0711));

  const std::string requests = TRY(make_named_pipe(pipes->folder_, worker_stdin));
  const std::string answers = TRY(make_named_pipe(pipes->folder_, worker_stdout));
  const os::Fd reader = TRY(os::open_file(requests, O_RDONLY | O_NONBLOCK));  // Without one, the next open would fail.
  pipes->requests_ = os::SharedFd(TRY(os::open_file(requests, O_WRONLY | O_NONBLOCK)));
  pipes->answers_ = os::SharedFd(TRY(os::open_file(answers, O_RDONLY | O_NONBLOCK)));
  return pipes;
}

void WorkerPipes::remove_leftovers(const std::string& socket) {
  if (const std::string folder = folder_for_pipes(socket); is_own_folder(folder)) os::remove_tree(folder);
}

WorkerPipes::~WorkerPipes() {
  os::remove_tree(folder_);
  ::rmdir(os::parent_of(folder_).c_str());  // Unless it holds another worker's.
}

}  // namespace bulkhead::server
