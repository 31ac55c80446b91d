#include "client/pipeline.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "base/units.hpp"
#include "os/file.hpp"
#include "protocol/api.hpp"

namespace bulkhead::client {
namespace {

// It reads the link and does not follow it, since the file of another process may be on a disk that hangs.
std::optional<std::uint64_t> pipe_of(std::string_view process, int fd) {
  constexpr std::string_view kPrefix = "pipe:[";
  std::array<char, 32> target{};
  const ssize_t length = ::readlink(text("/proc/{}/fd/{}", process, fd).c_str(), target.data(), target.size());
  const std::string_view name(target.data(), std::max<ssize_t>(length, 0));
  if (!name.starts_with(kPrefix)) return std::nullopt;
  return parse_integer<std::uint64_t>(name.substr(kPrefix.size(), name.size() - kPrefix.size() - 1));
}

}  // namespace

std::optional<std::uint64_t> pipe_at(int fd) {
  struct stat status {};
  return ::fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) ? std::optional(status.st_ino) : std::nullopt;
}

std::vector<std::uint64_t> pipes_upstream_of(std::uint64_t pipe) {
  // They are listed as they were forked, and a shell forks a pipeline from left to right.
  const std::string children = os::read_file(text("/proc/{0}/task/{0}/children", ::getppid())).value_or("");
  const std::vector<std::string_view> siblings = split(children, ' ');
  const std::string own_name = os::read_file("/proc/self/comm").value_or("");
  std::vector<std::uint64_t> pipes{pipe};
  auto sibling = std::ranges::find(siblings, text("{}", ::getpid()));
  while (sibling != siblings.begin() && pipes.size() < api::kMostPipes) {
    --sibling;
    const auto input =
        pipe_of(*sibling, STDOUT_FILENO) == pipes.back() ? pipe_of(*sibling, STDIN_FILENO) : std::nullopt;
    if (!input || os::read_file(text("/proc/{}/comm", *sibling)) == own_name) break;
    pipes.push_back(*input);
  }
  return pipes;
}

}  // namespace bulkhead::client
