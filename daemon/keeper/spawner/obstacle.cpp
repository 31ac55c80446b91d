#include "keeper/spawner/obstacle.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace bulkhead::spawner {
namespace {

// An O_PATH descriptor of the first file with that name, or -1. `at` becomes the folder in which it lies.
int find_program(const char* program, int& at) {
  if (std::strchr(program, '/') != nullptr) return ::open(program, O_PATH);
  const char* variable = std::getenv("PATH");
  std::string_view rest = variable != nullptr ? variable : "/bin:/usr/bin";
  while (!rest.empty()) {
    const std::size_t length = std::min(rest.find(':'), rest.size());
    std::array<char, PATH_MAX> folder{};
    std::memcpy(folder.data(), rest.data(), std::min(length, folder.size() - 1));
    rest.remove_prefix(std::min(length + 1, rest.size()));
    at = ::open(length == 0 ? "." : folder.data(), O_PATH);
    if (const int file = ::openat(at, program, O_PATH); file >= 0) return file;
    ::close(at);
  }
  return -1;
}

// The kernel reports a missing interpreter as if the program itself were missing.
void read_interpreter(int file, Report& report) {
  std::array<char, sizeof report.interpreter> start{};
  if (::read(file, start.data(), start.size() - 1) < 0) return;
  report.obstacle = Obstacle::no_loader;
  if (std::strncmp(start.data(), "#!", 2) != 0) return;
  report.obstacle = Obstacle::no_interpreter;
  const char* name = &start[2] + std::strspn(&start[2], " \t");
  std::memcpy(report.interpreter.data(), name, std::strcspn(name, " \t\n"));
}

}  // namespace

void find_obstacle(const char* program, Report& report) {
  int at = AT_FDCWD;
  const int file = find_program(program, at);
  struct stat status {};
  struct statvfs mount {};
  if (::fstat(file, &status) != 0 || ::fstatvfs(file, &mount) != 0) return;
  if (report.error == ENOENT && S_ISREG(status.st_mode)) read_interpreter(::openat(at, program, O_RDONLY), report);
  if (report.error != EACCES) return;
  if (S_ISDIR(status.st_mode)) {
    report.obstacle = Obstacle::a_folder;
  } else if ((mount.f_flag & ST_NOEXEC) != 0) {
    report.obstacle = Obstacle::noexec_mount;
  } else if (::faccessat(at, program, X_OK, 0) != 0) {
    report.obstacle = Obstacle::not_executable;
  }
}

}  // namespace bulkhead::spawner
