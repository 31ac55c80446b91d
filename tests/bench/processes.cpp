#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <map>

#include "common/base/units.hpp"
#include "tool.hpp"

namespace bulkhead::bench {

Result<> spawn(Words words) {
  const std::size_t count = parse_integer(words[0]).value();
  const std::size_t slots = parse_integer(words[1]).value();
  std::map<pid_t, Instant> running;
  std::vector<Duration> times;
  const Instant start = clock_now();
  while (times.size() < count) {
    if (running.size() < slots && times.size() + running.size() < count) {
      const Instant now = clock_now();
      pid_t pid = 0;
      if (::posix_spawn(&pid, words[2], nullptr, nullptr, &words[2], ::environ) != 0)
        return fail("cannot run {}", words[2]);
      running[pid] = now;
      continue;
    }
    int status = 0;
    const Instant started = running.extract(::wait(&status)).mapped();
    times.push_back(clock_now() - started);
    if (status != 0) return fail("{} failed", words[2]);
  }
  times.insert(times.begin(), clock_now() - start);
  for (const Duration time : times) std::printf("%f\n", in_seconds(time));
  return {};
}

Result<> compute(Words words) {
  const std::clock_t end = std::clock() + parse_integer(words[0]).value();
  while (std::clock() < end) continue;
  return {};
}

Result<> deadline(Words /*words*/) {
  sigset_t terminate;
  ::sigemptyset(&terminate);
  ::sigaddset(&terminate, SIGTERM);
  ::sigprocmask(SIG_BLOCK, &terminate, nullptr);
  ::sigwaitinfo(&terminate, nullptr);
  std::printf("%s %f\n", std::getenv("BULKHEAD_JOB_ID"), in_seconds(wall_now().time_since_epoch()));
  return {};
}

}  // namespace bulkhead::bench
