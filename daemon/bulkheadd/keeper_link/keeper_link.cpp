#include "bulkheadd/keeper_link/keeper_link.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "bulkheadd/keeper_link/keeper_process.hpp"
#include "common/base/overloaded.hpp"
#include "common/base/text.hpp"
#include "common/base/version.hpp"
#include "common/os/file.hpp"
#include "common/os/sealed_file.hpp"
#include "common/os/socket.hpp"
#include "common/systemd/log.hpp"

namespace bulkhead::server {
namespace {

constexpr Duration kSlowestReconnect = 200ms;
constexpr Duration kRespawnDelay = 2s;
constexpr unsigned kMostSilentSeconds = 60;  // As WatchdogSec= in the keeper's unit.

// Helpers' ids lie above those of jobs, and apart from those of an earlier daemon's helpers, which may still be dying.
JobId first_helper_id() { return JobId{1} << 62U | os::random_number() >> 4U; }

template <class Askers, class Answer>
void answer(Askers& askers, keeper::RequestId request, Answer value) {
  if (const auto asker = askers.extract(request)) asker.mapped()(std::move(value));
}

void map_output(keeper::Ended& ended, const os::SharedFds& files) {
  const std::size_t expected = (ended.stdout_enclosed ? 1U : 0U) + (ended.stderr_enclosed ? 1U : 0U);
  const auto map = [&]() -> Result<> {
    if (files.size() != expected) return fail("the daemon has run out of file descriptors");
    if (ended.stdout_enclosed) ended.stdout = TRY(os::map_sealed_file(files.front().get()));
    if (ended.stderr_enclosed) ended.stderr = TRY(os::map_sealed_file(files.back().get()));
    return {};
  };
  if (const auto mapped = map(); !mapped) ended.usage.output_failure = "its output was lost: " + mapped.error().message;
}

}  // namespace

KeeperLink::KeeperLink(event::Loop& loop, std::string state_dir, bool external)
    : loop_(loop),
      state_dir_(std::move(state_dir)),
      external_(external),
      outbox_(loop),
      child_watch_(loop, SIGCHLD, [this] { reap(); }),
      reconnect_timer_(loop, [this] { connect(); }),
      silence_timer_(loop, [this] { on_silence(); }),
      last_helper_(first_helper_id()) {}

void KeeperLink::start(Callbacks callbacks) {
  callbacks_ = std::move(callbacks);
  connect();
}

void KeeperLink::connect() {
  auto socket = os::connect_to(keeper::socket_path(state_dir_));
  // A keeper listens all through an upgrade.
  is_absent_ = !socket && (socket.error().number == ENOENT || socket.error().number == ECONNREFUSED);
  if (socket) {
    keeper_pid_ = os::peer_of(socket->get()).value_or(os::Peer()).pid;
    link_ = std::make_unique<event::Link>(
        loop_, os::Channel(std::move(*socket), os::Channel::Framing::length_prefixed, UINT32_MAX),
        event::Link::Callbacks{[this] { read_reports(); }, [this] { on_close(); }});
    return;
  }
  reconnect_delay_ = std::min(reconnect_delay_ + reconnect_delay_ / 4 + 1ms, kSlowestReconnect);
  reconnect_timer_.set_after(reconnect_delay_);
  if (is_absent_) {
    is_renewing_ = false;
    ask_again();
    if (on_gone_) return shut_down(std::exchange(on_gone_, nullptr));
  }
  if (external_ || is_renewing_ || child_ != 0) return;
  const auto spawned = spawn_keeper(state_dir_);
  child_ = spawned.value_or(0);
  if (spawned) return;
  reconnect_timer_.set_after(kRespawnDelay);
  callbacks_.on_failure(spawned.error());
}

void KeeperLink::reap() {
  int status = 0;
  // As a container's first process we inherit orphans too.
  for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
    if (pid != child_) continue;
    child_ = 0;
    if (WIFSIGNALED(status)) sd::log(sd::Level::error, "the keeper " + describe(Ending::signalled(WTERMSIG(status))));
    if (link_) continue;
    if (on_gone_) return std::exchange(on_gone_, nullptr)();
    if (!WIFEXITED(status) || WEXITSTATUS(status) == 0) continue;
    reconnect_timer_.set_after(kRespawnDelay);
    callbacks_.on_failure({"the keeper did not start: " + read_keeper_log(state_dir_)});
  }
}

void KeeperLink::check(os::Task done) {
  if (!is_reachable() || is_silent()) return done();
  checks_.push_back(std::move(done));
  // The cheapest question that the keeper's loop answers by itself.
  if (identifying_.empty()) identify(0, [](std::optional<JobId>) {});
}

void KeeperLink::on_silence() {
  if (!owes_an_answer()) return;
  if (clock_now() < heard_at_ + 1s) return silence_timer_.set(heard_at_ + 1s);
  ++silent_seconds_;
  silence_timer_.set_after(1s);
  if (silent_seconds_ == 5) {
    sd::log(sd::Level::error, text("the keeper (pid {}) does not answer, so no job starts or times out", keeper_pid_));
  }
  if (silent_seconds_ == kMostSilentSeconds && !external_ && link_ && keeper_pid_ != 0) {
    sd::log(sd::Level::error, text("killing the keeper, which has not answered for {}s", kMostSilentSeconds));
    ::kill(keeper_pid_, SIGKILL);
  }
  for (const os::Task& done : std::exchange(checks_, {})) done();
}

void KeeperLink::end_silence() {
  silent_seconds_ = 0;
  for (const os::Task& done : std::exchange(checks_, {})) done();
}

void KeeperLink::read_reports() {
  heard_at_ = clock_now();
  end_silence();
  while (const auto message = link_ ? link_->next().value_or(std::nullopt) : std::nullopt) {
    auto numbered = keeper::decode_report(message->body);
    if (!numbered) {
      sd::log(sd::Level::error, "the keeper sent a report that this daemon does not understand");
      continue;
    }
    if (auto* ended = std::get_if<keeper::Ended>(&numbered->report)) map_output(*ended, message->fds);
    take_report(numbered->report, numbered->answers);
    outbox_.confirm(numbered->heard);
  }
}

void KeeperLink::take_report(keeper::Report& report, keeper::RequestId request) {
  std::visit(Overloaded{
                 [&](keeper::Welcome& welcome) {
                   if (welcome.protocol < keeper::kOldestProtocol) return refuse_keeper(welcome.pid);
                   welcome_ = std::move(welcome);
                   welcome_if_whole();
                 },
                 [&](keeper::Configured& configured) {
                   if (configured.error) return answer(configuring_, request, fail("{}", *configured.error));
                   answer(configuring_, request, std::move(configured.report));
                 },
                 [&](keeper::Ended& ended) { take_result(std::move(ended)); },
                 [&](keeper::Returned& returned) { callbacks_.on_returned(returned.id); },
                 [&](keeper::Lingering& lingering) { callbacks_.on_lingering(std::move(lingering)); },
                 [&](keeper::Identified& identified) { answer(identifying_, request, identified.id); },
                 [&](keeper::Measured& measured) { answer(measuring_, request, std::move(measured)); },
                 [&](keeper::Withdrawn& withdrawn) {
                   welcome_.cpus = withdrawn.cpus;
                   callbacks_.on_withdrawn(withdrawn);
                 },
                 [&](keeper::Enforced& enforced) { callbacks_.on_enforced(std::move(enforced.report)); },
                 [&](keeper::Leaving&) { callbacks_.on_leaving(); },
                 [&](keeper::Refused& refused) { take_refusal(request, refused.cause); },
             },
             report);
}

void KeeperLink::welcome_if_whole() {
  if (welcome_.results_to_follow > 0) return;
  welcomed_ = true;
  reconnect_delay_ = {};
  is_renewing_ = false;
  outbox_.open(*link_);
  if (on_gone_) return send(keeper::Shutdown());
  for (const auto& [job, signals] : std::exchange(unsent_signals_, {})) {
    for (const int signal : signals) send(keeper::Signal{job, signal});
  }
  ask_again();
  callbacks_.on_welcome();
}

void KeeperLink::refuse_keeper(pid_t pid) {
  const std::string stop =
      !external_ ? text("kill {}", pid) : text("systemctl {}restart bulkhead-pools", ::geteuid() == 0 ? "" : "--user ");
  lose();
  reconnect_timer_.set_after(kRespawnDelay);
  is_absent_ = true;
  ask_again();
  callbacks_.on_failure(
      {text("the running keeper is that of release 0.1.0, which bulkheadd {} cannot take over. Run `{}`, which ends "
            "its jobs, and start the daemon again. To keep the jobs, put the earlier programs back until they have "
            "finished",
            version(), stop)});
}

void KeeperLink::take_refusal(keeper::RequestId request, const std::string& cause) {
  const std::string message =
      text("the keeper refuses it, since {}; the keeper is of another release than the daemon", cause);
  sd::log(sd::Level::error, "a request has failed: " + message);
  if (const auto job = outbox_.launch_of(request)) {
    take_result({.id = *job,
                 .ending = Ending::decided(Outcome::not_started, "cannot start: " + message),
                 .started = wall_now()});
  }
  answer(configuring_, request, fail("{}", message));
  answer(identifying_, request, std::nullopt);
  answer(measuring_, request, keeper::Measured());
}

void KeeperLink::take_result(keeper::Ended ended) {
  if (welcome_.results_to_follow > 0) {
    --welcome_.results_to_follow;
    welcome_.ended.push_back(std::move(ended));
    return welcome_if_whole();
  }
  if (const auto helper = helpers_.extract(ended.id)) return helper.mapped()(ended);
  if (going_) return callbacks_.on_ended(std::move(ended));
  const auto running = std::ranges::find(welcome_.running, ended.id, &keeper::Running::id);
  if (running == welcome_.running.end()) return;
  ended.note = std::move(running->note);
  welcome_.running.erase(running);
  welcome_.ended.push_back(std::move(ended));
}

keeper::Welcome KeeperLink::go_on() {
  going_ = true;
  return {.lineage = welcome_.lineage,
          .running = std::exchange(welcome_.running, {}),
          .ended = std::exchange(welcome_.ended, {})};
}

// What it sent last may say that it is leaving.
void KeeperLink::on_close() {
  read_reports();
  if (link_) lose();
}

void KeeperLink::lose() {
  outbox_.close();
  link_.reset();
  going_ = false;
  if (on_gone_ && !is_renewing_) {
    if (child_ == 0) return std::exchange(on_gone_, nullptr)();
    // The child may be a spare, started while the keeper was between programs, which has waited for its lock since.
    ::kill(child_, SIGTERM);
    return;
  }
  reconnect_delay_ = std::min(reconnect_delay_ + 5ms, kSlowestReconnect);
  reconnect_timer_.set_after(reconnect_delay_);
  if (!welcomed_) return;
  welcomed_ = false;
  callbacks_.on_lost();
  end_silence();
  for (auto& [id, question] : std::exchange(identifying_, {})) unasked_.push_back(std::move(question));
  for (const auto& [id, done] : std::exchange(configuring_, {})) done(fail("the keeper is gone"));
  for (const auto& [id, done] : std::exchange(measuring_, {})) done({});
  for (const auto& [id, on_end] : std::exchange(helpers_, {})) {
    on_end({.id = id, .ending = Ending::decided(Outcome::lost, "lost: the keeper is gone")});
  }
}

void KeeperLink::send(keeper::KeeperRequest order, os::SharedFds fds) {
  const auto* signal = std::get_if<keeper::Signal>(&order);
  if (signal == nullptr || is_reachable()) return outbox_.send(std::move(order), std::move(fds));
  std::vector<int>& unsent = unsent_signals_[signal->id];
  std::erase(unsent, signal->signal);
  unsent.push_back(signal->signal);
}

void KeeperLink::configure(Layout layout, std::function<void(Result<IsolationReport>)> done) {
  if (!is_reachable()) return done(fail("the keeper is not running"));
  configuring_[outbox_.ask(keeper::Configure{std::move(layout)})] = std::move(done);
}

void KeeperLink::identify(pid_t pid, std::function<void(std::optional<JobId>)> done) {
  if (is_absent_) return done(std::nullopt);
  if (!owes_an_answer()) {
    heard_at_ = clock_now();
    silence_timer_.set_no_later_than(heard_at_ + 1s);
  }
  if (!is_reachable()) return unasked_.push_back({pid, std::move(done)});
  identifying_[outbox_.ask(keeper::Identify{pid})] = {pid, std::move(done)};
}

void KeeperLink::ask_again() {
  if (is_absent_) end_silence();
  for (Question& question : std::exchange(unasked_, {})) identify(question.pid, std::move(question.done));
}

void KeeperLink::measure(bool all, std::function<void(keeper::Measured)> done) {
  if (!is_reachable()) return done({});
  measuring_[outbox_.ask(keeper::Measure{all})] = std::move(done);
}

JobId KeeperLink::launch_helper(keeper::Launch order, os::SharedFds fds,
                                std::function<void(const keeper::Ended&)> on_end) {
  order.id = ++last_helper_;
  order.tethered = true;
  helpers_[order.id] = std::move(on_end);
  send(std::move(order), std::move(fds));
  return last_helper_;
}

void KeeperLink::renew() {
  is_renewing_ = true;
  send(keeper::Renew());
}

void KeeperLink::shut_down(os::Task done) {
  if (is_renewing_) {
    on_gone_ = std::move(done);
    return send(keeper::Shutdown());
  }
  reconnect_timer_.cancel();
  if (!link_ && child_ == 0) return done();
  on_gone_ = std::move(done);
  send(keeper::Shutdown());
  if (!welcomed_ && child_ != 0) ::kill(child_, SIGTERM);
  if (!welcomed_ && child_ == 0) lose();
}

}  // namespace bulkhead::server
