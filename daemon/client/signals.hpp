// The signals that the client passes on to its jobs. They arrive only while it waits.
#pragma once

#include <poll.h>

#include <optional>
#include <span>
#include <vector>

#include "base/result.hpp"
#include "base/time.hpp"

namespace bulkhead::client::signals {

// Catches those that are not ignored, as under nohup.
void catch_all();

// Those that have come since the last call, and forgets them.
std::vector<int> take();

void poll(std::span<pollfd> fds, std::optional<Duration> timeout);

// Stops this process as Ctrl-Z would have, and returns when it is continued.
void suspend();

// The exit status for an end by `signal`. If that was Ctrl-C, this process dies of it instead, since a shell breaks off
// a loop only for a child that did.
int status_for(int signal);

}  // namespace bulkhead::client::signals
