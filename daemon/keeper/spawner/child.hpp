#pragma once

#include <sys/types.h>

#include <span>

namespace bulkhead::spawner {

// Reads one message. Its descriptors go to the start of `fds`, and close on exec. Returns as recvmsg does.
ssize_t receive(int socket, std::span<char> bytes, std::span<int> fds);

// Reads its plan and carries it out. `cgroup` is one that the child must join by itself, or -1.
[[noreturn]] void become_job(int socket, int cgroup);

}  // namespace bulkhead::spawner
