// The signals that the client passes on to its jobs. They arrive only while it waits.
#pragma once

#include <poll.h>
#include <sys/types.h>

#include <optional>
#include <span>
#include <vector>

#include "common/base/result.hpp"
#include "common/base/time.hpp"

namespace bulkhead::client::signals {

// Catches those that are not ignored, as under nohup.
void catch_all();

// Also catches what a parent needs: SIGCHLD, and the stops that a terminal sends to its whole group.
void catch_for_a_child();

// Puts back the actions and the mask that this process was started with.
void restore();

// Those that have come since the last call, with SIGCHLD last, and forgets them.
std::vector<int> take();

// Of the last such signal. Nothing if it came from the kernel, as from a terminal.
std::optional<pid_t> sender_of(int signal);

void poll(std::span<pollfd> fds, std::optional<Duration> timeout);

// Stops this process as `signal` would have, and returns when it is continued.
void suspend(int signal);

// Ends this process as `signal` has ended its child, without a core dump.
void die_of(int signal);

// The exit status for an end by `signal`. If that was Ctrl-C, this process dies of it instead, since a shell breaks off
// a loop only for a child that did.
int status_for(int signal);

}  // namespace bulkhead::client::signals
