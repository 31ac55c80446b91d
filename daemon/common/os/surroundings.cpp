#include "common/os/surroundings.hpp"

#include <dirent.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "common/base/format.hpp"
#include "common/base/units.hpp"
#include "common/os/confinement.hpp"
#include "common/os/file.hpp"

namespace bulkhead::os {

NamespaceLinks read_namespace_links(int process_folder) {
  NamespaceLinks links;
  const auto folder = open_file("ns", O_PATH | O_DIRECTORY, process_folder);
  for (std::size_t kind = 0; folder && kind < links.size(); ++kind) {
    std::array<char, 64> name{};
    if (::readlinkat(folder->get(), kNamespaceKinds.at(kind), name.data(), name.size() - 1) > 0) {
      links.at(kind) = name.data();
    } else if (errno == EACCES) {
      break;
    }
  }
  return links;
}

std::string name_own_namespaces() {
  const auto folder = open_file("/proc/self", O_PATH | O_DIRECTORY);
  struct stat root {};
  if (!folder || ::stat("/", &root) != 0) return "";
  std::string names = text("{}:{}", root.st_dev, root.st_ino);
  for (const std::string& link : read_namespace_links(folder->get())) {
    if (!link.empty()) names.append(" ").append(link);
  }
  if (::prctl(PR_GET_SECCOMP) != 0) names += text(" seccomp:{}", count_own_seccomp_filters());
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
