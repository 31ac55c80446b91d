#include "os/surroundings.hpp"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "base/format.hpp"
#include "base/units.hpp"
#include "os/file.hpp"

namespace bulkhead::os {

std::string name_own_namespaces() {
  const auto folder = open_file("/proc/self/ns", O_PATH | O_DIRECTORY);
  struct stat root {};
  if (!folder || ::stat("/", &root) != 0) return "";
  std::string names = text("{}:{}", root.st_dev, root.st_ino);
  for (const char* kind : {"cgroup", "ipc", "mnt", "net", "pid", "time", "user", "uts"}) {
    std::array<char, 64> name{};
    if (::readlinkat(folder->get(), kind, name.data(), name.size() - 1) > 0) names.append(" ").append(name.data());
  }
  return names;
}

bool has_terminal() {
  if (::isatty(STDIN_FILENO) != 0 || ::isatty(STDOUT_FILENO) != 0 || ::isatty(STDERR_FILENO) != 0) return true;
  return open_file("/dev/tty", O_RDONLY | O_NONBLOCK).has_value();
}

std::vector<int> inherited_fds() {
  std::vector<int> fds;
  const auto close = [](DIR* folder) { ::closedir(folder); };
  const std::unique_ptr<DIR, decltype(close)> folder(::opendir("/proc/self/fd"), close);
  while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr) {
    const int fd = parse_integer<int>(entry->d_name).value_or(0);
    if (fd > STDERR_FILENO && ::fcntl(fd, F_GETFD) == 0) fds.push_back(fd);
  }
  return fds;
}

}  // namespace bulkhead::os
