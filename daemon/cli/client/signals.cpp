#include "cli/client/signals.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>

#include "common/model/outcome.hpp"

namespace bulkhead::client::signals {
namespace {

constexpr std::array kPassedOn{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH, SIGTSTP};
constexpr std::array kOfAParent{SIGTTIN, SIGTTOU, SIGCHLD};
constexpr pid_t kKernel = -1;

// A handler can reach nothing but globals.
std::atomic<unsigned> pending = 0;
std::array<std::atomic<pid_t>, SIGSYS> senders;

sigset_t caught;
sigset_t first_mask;
bool was_sigchld_ignored = false;

constexpr unsigned bit(int signal) { return 1U << static_cast<unsigned>(signal); }

void note(int signal, siginfo_t* info, void* /*context*/) {
  pending |= bit(signal);
  senders[signal] = info->si_code == SI_KERNEL ? kKernel : info->si_pid;
}

void set_blocked(int how) { ::sigprocmask(how, &caught, nullptr); }

void catch_these(std::span<const int> signals) {
  sigset_t all;
  ::sigemptyset(&all);
  for (const int signal : signals) ::sigaddset(&all, signal);
  ::sigprocmask(SIG_BLOCK, &all, nullptr);
  struct sigaction action {};
  action.sa_sigaction = note;
  action.sa_flags = SA_SIGINFO;
  for (const int signal : signals) {
    if (::sigismember(&caught, signal) == 1) continue;
    struct sigaction before {};
    ::sigaction(signal, &action, &before);
    if (signal == SIGCHLD) was_sigchld_ignored = before.sa_handler == SIG_IGN;
    if (before.sa_handler == SIG_IGN && signal != SIGCHLD) {
      ::sigaction(signal, &before, nullptr);
    } else {
      ::sigaddset(&caught, signal);
    }
  }
}

void take_default_action(int signal) {
  struct sigaction by_default {};
  struct sigaction ours {};
  sigset_t only;
  ::sigemptyset(&only);
  ::sigaddset(&only, signal);
  ::sigaction(signal, &by_default, &ours);
  static_cast<void>(::raise(signal));
  ::sigprocmask(SIG_UNBLOCK, &only, nullptr);
  set_blocked(SIG_BLOCK);
  ::sigaction(signal, &ours, nullptr);
}

}  // namespace

void catch_all() {
  ::sigprocmask(SIG_BLOCK, nullptr, &first_mask);
  catch_these(kPassedOn);
}

void catch_for_a_child() { catch_these(kOfAParent); }

void restore() {
  for (int signal = 1; signal < SIGSYS; ++signal) {
    if (::sigismember(&caught, signal) == 1) static_cast<void>(std::signal(signal, SIG_DFL));
  }
  if (was_sigchld_ignored) static_cast<void>(std::signal(SIGCHLD, SIG_IGN));
  ::sigprocmask(SIG_SETMASK, &first_mask, nullptr);
}

std::vector<int> take() {
  const unsigned bits = pending.exchange(0);
  const auto has_come = [bits](int signal) { return (bits & bit(signal)) != 0; };
  std::vector<int> signals;
  std::ranges::copy_if(kPassedOn, std::back_inserter(signals), has_come);
  std::ranges::copy_if(kOfAParent, std::back_inserter(signals), has_come);
  return signals;
}

std::optional<pid_t> sender_of(int signal) {
  const pid_t sender = senders.at(signal);
  return sender == kKernel ? std::nullopt : std::optional(sender);
}

void poll(std::span<pollfd> fds, std::optional<Duration> timeout) {
  if (pending != 0) timeout = 0s;
  const auto nanoseconds = std::chrono::nanoseconds(std::max(timeout.value_or(0s), 0us)).count();
  const timespec time{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  sigset_t none;
  ::sigemptyset(&none);
  // While descriptors are ready, ppoll lets no signal in.
  if (::ppoll(fds.data(), fds.size(), timeout ? &time : nullptr, &none) > 0) {
    set_blocked(SIG_UNBLOCK);
    set_blocked(SIG_BLOCK);
  }
}

void suspend(int signal) { take_default_action(signal); }

void die_of(int signal) {
  ::prctl(PR_SET_DUMPABLE, 0);
  take_default_action(signal);
}

int status_for(int signal) {
  if (signal == SIGINT && !sender_of(SIGINT)) take_default_action(SIGINT);
  return exit_status::kSignalBase + signal;
}

}  // namespace bulkhead::client::signals
