#include "client/signals.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

#include "model/outcome.hpp"

namespace bulkhead::client::signals {
namespace {

constexpr std::array kPassedOn{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH, SIGTSTP};

// A handler can reach nothing but globals.
std::atomic<unsigned> pending = 0;
std::atomic<bool> ctrl_c = false;

constexpr unsigned bit(int signal) { return 1U << static_cast<unsigned>(signal); }

void note(int signal, siginfo_t* info, void* /*context*/) {
  pending |= bit(signal);
  if (signal == SIGINT) ctrl_c = info->si_code == SI_KERNEL;
}

void set_blocked(int how) {
  sigset_t set;
  ::sigemptyset(&set);
  for (const int signal : kPassedOn) ::sigaddset(&set, signal);
  ::sigprocmask(how, &set, nullptr);
}

void take_default_action(int signal) {
  struct sigaction by_default {};
  struct sigaction ours {};
  ::sigaction(signal, &by_default, &ours);
  set_blocked(SIG_UNBLOCK);
  static_cast<void>(::raise(signal));
  set_blocked(SIG_BLOCK);
  ::sigaction(signal, &ours, nullptr);
}

}  // namespace

void catch_all() {
  set_blocked(SIG_BLOCK);
  struct sigaction action {};
  action.sa_sigaction = note;
  action.sa_flags = SA_SIGINFO;
  for (const int signal : kPassedOn) {
    struct sigaction before {};
    ::sigaction(signal, &action, &before);
    if (before.sa_handler == SIG_IGN) ::sigaction(signal, &before, nullptr);
  }
}

std::vector<int> take() {
  const unsigned bits = pending.exchange(0);
  std::vector<int> signals;
  for (const int signal : kPassedOn) {
    if ((bits & bit(signal)) != 0) signals.push_back(signal);
  }
  return signals;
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

void suspend() { take_default_action(SIGTSTP); }

int status_for(int signal) {
  if (signal == SIGINT && ctrl_c) take_default_action(SIGINT);
  return exit_status::kSignalBase + signal;
}

}  // namespace bulkhead::client::signals
