#include "bulkheadd/telemetry/hook.hpp"

#include <unistd.h>

#include "common/base/text.hpp"
#include "common/protocol/codec.hpp"
#include "common/systemd/log.hpp"

namespace bulkhead::server {
namespace {

constexpr unsigned kMostAtOnce = 4;
constexpr std::size_t kMostWaiting = 100;
constexpr Duration kTimeout = 10s;
constexpr Duration kKillGrace = 1s;
constexpr std::size_t kShownOutput = 500;

}  // namespace

void Hook::run(const api::Alert& alert) {
  if (command_.empty()) return;
  if (waiting_.size() == kMostWaiting) {
    sd::log(sd::Level::warning, text("on_alert is {} alerts behind, and misses the oldest", kMostWaiting));
    waiting_.pop_front();
  }
  waiting_.push_back(protocol::to_json(alert) + '\n');
  users_.look_up(::geteuid(), [this](const User& owner) {
    owner_ = owner;
    start_waiting();
  });
}

void Hook::start_waiting() {
  if (command_.empty()) waiting_.clear();
  for (; !waiting_.empty() && running_ < kMostAtOnce; waiting_.pop_front()) {
    if (!pools_.can_launch()) return retry_timer_.set_after(200ms);
    ExecContext context{.identity = {::geteuid(), ::getegid(), {}}, .env = minimal_environment(owner_)};
    context.env.add("BULKHEAD_SOCKET=" + socket_);
    ++running_;
    keeper_.launch_helper({.cgroup = kHookCgroup,
                           .argv = command_,
                           .context = std::move(context),
                           .timeout = kTimeout,
                           .kill_grace = kKillGrace,
                           .linger = kTimeout,
                           .stdio = keeper::Stdio::captured,
                           .input = Payload(std::move(waiting_.front())),
                           .output_limit = kShownOutput + 1},
                          {}, [this](const keeper::Ended& ended) { on_end(ended); });
  }
}

void Hook::on_end(const keeper::Ended& ended) {
  if (ended.ending.outcome != Outcome::succeeded) {
    sd::log(sd::Level::warning,
            text("on_alert: {}{}{}", describe(ended.ending),
                 ended.stderr.empty() ? "" : "; its stderr: ", trim(shorten(ended.stderr.view(), kShownOutput))));
  }
  if (ended.usage.leftovers) sd::log(sd::Level::warning, "on_alert: " + ended.usage.leftovers->description);
  --running_;
  start_waiting();
}

}  // namespace bulkhead::server
