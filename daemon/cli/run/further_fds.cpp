#include "cli/run/further_fds.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "cli/client/pipeline.hpp"
#include "common/base/format.hpp"
#include "common/os/file.hpp"
#include "common/os/surroundings.hpp"

namespace bulkhead::client {
namespace {

bool is_stream(int fd) {
  struct stat status {};
  return ::fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

bool is_jobserver(int fd) {
  const char* flags = std::getenv("MAKEFLAGS");
  return flags != nullptr && std::string_view(flags).find(text("--jobserver-auth={},", fd)) != std::string::npos;
}

}  // namespace

FurtherFds::FurtherFds() {
  for (const int fd : os::inherited_fds()) {
    const bool is_input = (::fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY && !is_jobserver(fd);
    fds_.push_back({fd, is_input, is_input ? ::lseek(fd, 0, SEEK_CUR) : -1});
  }
}

std::vector<std::uint64_t> FurtherFds::input_pipes() const {
  std::vector<std::uint64_t> pipes;
  for (const Entry& entry : fds_) {
    if (const auto pipe = entry.is_input ? pipe_at(entry.fd) : std::nullopt) pipes.push_back(*pipe);
  }
  return pipes;
}

std::optional<std::string> FurtherFds::rewind() const {
  for (const Entry& entry : fds_) {
    if (entry.is_input && is_stream(entry.fd))
      return text("descriptor {} is a pipe, which cannot be read twice", entry.fd);
    if (entry.offset >= 0) ::lseek(entry.fd, entry.offset, SEEK_SET);
  }
  return std::nullopt;
}

void FurtherFds::close_streams() {
  for (const Entry& entry : fds_) {
    if (is_stream(entry.fd)) ::close(entry.fd);
  }
  fds_.clear();
  const auto nothing = os::open_dev_null();
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) {
    if (nothing && is_stream(fd)) ::dup2(nothing->get(), fd);
  }
}

}  // namespace bulkhead::client
