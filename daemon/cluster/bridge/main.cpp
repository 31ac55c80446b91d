// bulkhead-bridge: takes a cluster's jobs from NATS, and runs them as an ordinary client of this host's daemon.
#include <unistd.h>

#include <csignal>

#include "cluster/bridge/bridge.hpp"
#include "common/systemd/log.hpp"

int main(int count, char** words) {
  using namespace bulkhead;
  os::fill_standard_fds();
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  const auto run = [&]() -> Result<> {
    auto settings = TRY(bridge::read_settings({words, static_cast<std::size_t>(count)}));
    return settings ? bridge::serve(std::move(*settings)) : Result<>();
  };
  const Result<> result = run();
  if (!result) sd::log(sd::Level::error, result.error().message);
  sd::flush_log();
  ::_exit(result ? 0 : 1);  // Other threads still run.
}
