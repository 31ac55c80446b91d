#include "client/request.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "os/file.hpp"

namespace bulkhead::client {
namespace {

std::vector<int> ignored_signals() {
  std::vector<int> ignored;
  for (int signal = 1; signal <= SIGSYS; ++signal) {
    if (struct sigaction action{}; ::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) {
      ignored.push_back(signal);
    }
  }
  return ignored;
}

}  // namespace

Result<> describe_job(const Invocation& invocation, api::JobRequest& request) {
  request.pool = invocation.arguments.last("pool");
  request.timeout = TRY(invocation.limit("timeout"));
  request.queue_timeout = TRY(invocation.limit("queue-timeout"));
  request.priority = TRY(invocation.number<int>("priority", INT32_MIN, INT32_MAX));
  request.retries = TRY(invocation.number<unsigned>("retries", 0, api::kMostRetries));
  for (const char* word : invocation.arguments.operands()) request.argv.add(word);

  for (char** entry = ::environ; *entry != nullptr; ++entry) request.env.add(*entry);
  request.empty_env = request.env.empty();
  if (const std::unique_ptr<char, decltype(&::free)> cwd(::getcwd(nullptr, 0), ::free); cwd)
    request.cwd.data = cwd.get();
  request.umask = ::umask(0);
  ::umask(*request.umask);
  request.ignored_signals = ignored_signals();

  // The time comes first so that the store's index of tokens grows at one end.
  request.token = text("{:x}{:016x}", wall_now().time_since_epoch().count(), os::random_number());
  request.token_is_new = true;
  return {};
}

os::SharedFds working_folder() {
  auto folder = os::open_file(".", O_PATH | O_DIRECTORY);
  return folder ? os::SharedFds{os::SharedFd(std::move(*folder))} : os::SharedFds();
}

}  // namespace bulkhead::client
