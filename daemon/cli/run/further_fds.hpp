#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace bulkhead::client {

// The descriptors above 2 that this process has inherited, and a job in place inherits in turn.
class FurtherFds {
 public:
  FurtherFds();

  [[nodiscard]] bool empty() const { return fds_.empty(); }

  // The inodes of the pipes that bring input, as of `<(...)`.
  [[nodiscard]] std::vector<std::uint64_t> input_pipes() const;

  // For another attempt. Says why if that would miss input.
  [[nodiscard]] std::optional<std::string> rewind() const;

  // So that the other end of a pipe sees it when the job closes its own. That goes for stdin and stdout too. Files
  // stay, since closing one would drop the caller's locks on it.
  void close_streams();

 private:
  struct Entry {
    int fd = -1;
    bool is_input = false;
    off_t offset = -1;
  };

  std::vector<Entry> fds_;
};

}  // namespace bulkhead::client
