#include "cli/client/request.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/os/file.hpp"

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

Result<std::uint64_t> parse_memory(const std::string& written) {
  const auto bytes = parse_size(written);
  if (!bytes) return fail("--memory: {}", bytes.error().message);
  // Nothing runs in that little, so its unit was forgotten.
  if (*bytes < kLeastMemory) return fail("--memory: {} is less than 1M; give a unit, as in 500M", in_quotes(written));
  return *bytes;
}

Result<api::Use> parse_use(const std::string& written) {
  const std::size_t sign = written.find('=');
  const auto count = sign == std::string::npos ? 1 : parse_integer<unsigned>(written.substr(sign + 1)).value_or(0);
  if (sign == 0 || written.empty() || count == 0) {
    return fail("--use: {} must be a resource's name, alone or with a count of at least 1, as in gpu=2",
                in_quotes(written));
  }
  return api::Use{written.substr(0, sign), count, {}};
}

}  // namespace

Result<> describe_job(const Invocation& invocation, api::JobRequest& request) {
  request.pool = invocation.arguments.last("pool");
  request.timeout = TRY(invocation.limit("timeout"));
  request.queue_timeout = TRY(invocation.limit("queue-timeout"));
  request.priority = TRY(invocation.number<int>("priority", INT32_MIN, INT32_MAX));
  request.retries = TRY(invocation.number<unsigned>("retries", 0, api::kMostRetries));
  request.slots = TRY(invocation.number<unsigned>("slots", 1, kMostSlots));
  if (const auto memory = invocation.arguments.last("memory")) request.memory = TRY(parse_memory(*memory));
  for (const std::string& use : invocation.arguments.all("use")) request.use.push_back(TRY(parse_use(use)));
  if (const auto rule = invocation.arguments.last("leftovers")) {
    request.leftovers = from_name<LeftoverRule>(*rule);
    if (!request.leftovers) return fail("--leftovers takes wait or kill, not {}", in_quotes(*rule));
  }
  for (const char* word : invocation.arguments.operands()) request.argv.add(word);
  describe_caller(request);
  return {};
}

void describe_caller(api::JobRequest& request) {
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
}

Result<Bytes> read_input(std::size_t limit, std::string_view taker) {
  const auto too_long = [&] {
    return fail("the input is past the size limit of {} for {}", format_size(limit), taker);
  };
  struct stat status {};
  const bool is_a_file = ::fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode);
  const std::size_t size = is_a_file ? std::max<off_t>(status.st_size - ::lseek(STDIN_FILENO, 0, SEEK_CUR), 0) : 0;
  if (size > limit) return too_long();
  auto input = os::read_all(STDIN_FILENO, limit + 1, size);
  if (!input) return fail("cannot read stdin: {}", describe_errno(input.error().number));
  if (input->size() > limit) return too_long();
  return Bytes{std::move(*input)};
}

os::SharedFds working_folder() {
  auto folder = os::open_file(".", O_PATH | O_DIRECTORY);
  return folder ? os::SharedFds{os::SharedFd(std::move(*folder))} : os::SharedFds();
}

}  // namespace bulkhead::client
