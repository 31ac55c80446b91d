#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace bulkhead::client {

// The inode of a descriptor that is a pipe.
std::optional<std::uint64_t> pipe_at(int fd);

// `pipe`, and those that feed it through other commands of our shell, as far as the next client.
std::vector<std::uint64_t> pipes_upstream_of(std::uint64_t pipe);

}  // namespace bulkhead::client
