#include "cli/client/attached_client.hpp"

#include <csignal>

#include "cli/client/signals.hpp"
#include "common/os/signal.hpp"

namespace bulkhead::client {

Result<int> AttachedClient::attend() {
  Result<int> status = converse();
  connection_.close();
  return status;
}

Result<int> AttachedClient::converse() {
  signals::catch_all();
  send_request(std::nullopt);
  std::vector<pollfd> fds;
  while (true) {
    fds.clear();
    std::optional<Duration> timeout = TRY(prepare(fds));
    TRY(pass_on_signals());
    if (heed_by_ != kNever) timeout = std::min(timeout.value_or(Duration::max()), heed_by_ - clock_now());
    connection_.flush();
    os::Channel& channel = connection_.channel();
    fds.push_back({channel.fd(), static_cast<short>(POLLIN | (channel.unsent() > 0 ? POLLOUT : 0))});
    signals::poll(fds, timeout);

    TRY(on_ready(std::span(fds).first(fds.size() - 1)));
    if ((fds.back().revents & ~POLLOUT) == 0) continue;
    if (channel.fill() == os::Channel::Intake::end) TRY(reconnect());
    while (const auto reply = TRY(connection_.take_reply())) {
      if (reply->parameters().find("remark") != nullptr) {
        on_remark(TRY(protocol::from_json<api::Remark>(reply->parameters())).remark);
      } else if (const std::optional<int> status = TRY(on_reply(*reply))) {
        return *status;
      }
    }
  }
}

Result<> AttachedClient::pass_on_signals() {
  if (clock_now() >= heed_by_) {
    heed_by_ = kNever;
    const char* message = "the daemon does not answer, and will cancel the job when it does";
    if (connection_.is_ignored()) return Failure(Error{message, -signals::status_for(*interruption_)});
  }
  if (interruption_is_due_) tell<api::Signal>({token_, *interruption_});
  interruption_is_due_ = false;
  for (const int signal : signals::take()) {
    if (deliver_in_place(signal)) continue;
    if (os::ends_a_program(signal)) {
      if (makes_calls()) return Failure(Error{"interrupted", -signals::status_for(signal)});
      interruption_ = signal;
      heed_by_ = std::min(heed_by_, clock_now() + 2s);
    }
    if (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU) {
      suspend(signal);
    } else {
      tell<api::Signal>({token_, signal});
    }
  }
  return {};
}

void AttachedClient::tell_interruption(int signal) {
  if (!connection_.is_open()) return;
  tell<api::Signal>({token_, signal});
  connection_.flush();
}

void AttachedClient::suspend(int signal) {
  if (!connection_.is_open()) return signals::suspend(signal);
  // A spawned job's process group has no parent in its session, and the kernel would discard SIGTSTP for it.
  tell<api::Signal>({token_, SIGSTOP});
  connection_.flush();
  signals::suspend(signal);
  tell<api::Signal>({token_, SIGCONT});
}

Result<> AttachedClient::reconnect() {
  if (makes_calls()) return fail("the daemon went away");
  connection_.close();
  while (!connection_.is_open()) {
    for (const int signal : signals::take()) {
      if (deliver_in_place(signal) || !os::ends_a_program(signal)) continue;
      return Failure(
          Error{"the daemon is away, so the job goes on until 10s after it is back", -signals::status_for(signal)});
    }
    Result<> reopened = connection_.reopen();
    if (!reopened && reopened.error().number != EINTR && !has_job_in_place()) return reopened;
  }
  send_request(wall_time_of(first_sent_));
  interruption_is_due_ = interruption_.has_value();  // The last daemon may not have acted on it.
  return {};
}

}  // namespace bulkhead::client
