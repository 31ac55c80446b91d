// Finds the pipes that join this command to others, for the daemon to keep a pipeline from deadlocking.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "cli/client/connection.hpp"

namespace bulkhead::client {

// The inode of a descriptor that is a pipe.
std::optional<std::uint64_t> pipe_at(int fd);

// For a command that only waits for jobs, such as `logs -f`. It goes before the request.
void announce_pipes(Connection& connection);

// Tells the daemon of the pipes of a run or a batch. The other commands of a pipeline set theirs up at their own pace,
// and pipes fill, so it looks again and again, ever more rarely.
class PipeSurvey {
 public:
  // The next daemon knows nothing yet.
  void restart();

  // When one of the following should be called next.
  [[nodiscard]] Instant deadline() const { return look_at_; }

  // A run's job has our stdin, stdout and stderr, and reads the `further` pipes.
  std::vector<api::Join::In> look_for_run(const std::string& token, const std::vector<std::uint64_t>& further);

  // A batch reads its input and passes output on by itself, so its pipes hold others up less often.
  struct BatchState {
    bool reads_no_input = false;   // It has read as far ahead as it will.
    bool items_may_block = false;  // If nobody reads our output.
  };
  std::vector<api::Join::In> look_for_batch(const std::string& token, BatchState state);

 private:
  std::vector<api::Join::In> keep_news(std::vector<api::Join::In> joins);

  // A job in place takes these over, and we close them.
  std::optional<std::uint64_t> input_ = pipe_at(STDIN_FILENO);
  std::optional<std::uint64_t> output_ = pipe_at(STDOUT_FILENO);

  Instant began_;
  Instant look_at_ = kNever;
  std::set<std::tuple<std::string, std::vector<std::uint64_t>, std::optional<std::uint64_t>>> told_;
};

}  // namespace bulkhead::client
