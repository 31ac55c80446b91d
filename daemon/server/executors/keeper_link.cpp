#include "server/executors/keeper_link.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "base/overloaded.hpp"
#include "base/text.hpp"
#include "os/file.hpp"
#include "os/process.hpp"
#include "os/socket.hpp"
#include "systemd/log.hpp"

namespace bulkhead::server {
namespace {

constexpr Duration kSlowestReconnect = 200ms;
constexpr Duration kRespawnDelay = 2s;
constexpr unsigned kMostSilentSeconds = 60;  // As WatchdogSec= in the keeper's unit.

// Helpers' ids lie above those of jobs, and apart from those of an earlier daemon's helpers, which may still be dying.
JobId first_helper_id() { return JobId{1} << 62U | os::random_number() >> 4U; }

std::string log_path(const std::string& state_dir) { return state_dir + "/keeper.log"; }

template <class Queue, class Answer>
void answer_first(Queue& askers, Answer answer) {
  if (askers.empty()) return;
  const auto asker = std::move(askers.front());
  askers.pop_front();
  asker(std::move(answer));
}

}  // namespace

KeeperLink::KeeperLink(event::Loop& loop, std::string state_dir, bool external)
    : loop_(loop),
      state_dir_(std::move(state_dir)),
      external_(external),
      child_watch_(loop, SIGCHLD, [this] { reap(); }),
      reconnect_timer_(loop, [this] { connect(); }),
      silence_timer_(loop, [this] { on_silence(); }),
      last_helper_(first_helper_id()) {}

void KeeperLink::start(Callbacks callbacks) {
  callbacks_ = std::move(callbacks);
  connect();
}

void KeeperLink::connect() {
  if (auto socket = os::connect_to(keeper::socket_path(state_dir_))) {
    link_ = std::make_unique<event::Link>(
        loop_, os::Channel(std::move(*socket), os::Channel::Framing::length_prefixed, UINT32_MAX),
        event::Link::Callbacks{[this] { read_reports(); }, [this] { lose(); }});
    return;
  }
  reconnect_delay_ = std::min(reconnect_delay_ + reconnect_delay_ / 4 + 1ms, kSlowestReconnect);
  reconnect_timer_.set_after(reconnect_delay_);
  if (external_ || child_ != 0) return;
  if (const auto spawned = spawn(); !spawned) {
    reconnect_timer_.set_after(kRespawnDelay);
    callbacks_.on_failure(spawned.error());
  }
}

// It gets a session of its own and none of our files, since it may outlive this daemon and its terminal.
Result<> KeeperLink::spawn() {
  const std::string program = TRY(os::sibling_program("bulkhead-keeper"));
  const Words words{program, "--state-dir", state_dir_, "--spawned"};
  const os::Fd null = TRY(os::open_dev_null());
  // The last keeper's may say why it died. There is none at the first start.
  static_cast<void>(std::rename(log_path(state_dir_).c_str(), (log_path(state_dir_) + ".old").c_str()));
  const os::Fd log = os::open_file(log_path(state_dir_), O_WRONLY | O_CREAT | O_TRUNC).value_or(os::Fd());
  Words environment;
  for (char** entry = ::environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("NOTIFY_SOCKET=")) environment.add(*entry);
  }

  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, null.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, null.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, log ? log.get() : null.get(), STDERR_FILENO);
  ::posix_spawn_file_actions_addchdir_np(&actions, "/");
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const int error = ::posix_spawn(&child_, program.c_str(), &actions, &attributes, os::exec_array(words).data(),
                                  os::exec_array(environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return fail("cannot run {}: {}", printable(program), describe_errno(error));
  return {};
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
    callbacks_.on_failure(
        {text("the keeper did not start: {}", trim(os::read_file(log_path(state_dir_)).value_or("")))});
  }
}

void KeeperLink::check(os::Task done) {
  if (!welcomed_ || is_silent()) return done();
  checks_.push_back(std::move(done));
  if (identifying_.empty())
    identify(0, [](std::optional<JobId>) {});  // The cheapest question that the keeper's loop answers by itself.
}

void KeeperLink::on_silence() {
  if (identifying_.empty()) return;
  if (clock_now() < heard_at_ + 1s) return silence_timer_.set(heard_at_ + 1s);
  ++silent_seconds_;
  silence_timer_.set_after(1s);
  if (silent_seconds_ == 5) {
    sd::log(sd::Level::error, text("the keeper (pid {}) does not answer, so no job starts or times out", welcome_.pid));
  }
  if (silent_seconds_ == kMostSilentSeconds && !external_) {
    sd::log(sd::Level::error, text("killing the keeper, which has not answered for {}s", kMostSilentSeconds));
    ::kill(welcome_.pid, SIGKILL);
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
  while (const auto message = link_->next().value_or(std::nullopt)) {
    auto report = keeper::decode_report(message->body);
    if (!report) {
      sd::log(sd::Level::error, "the keeper sent a report that this daemon does not understand");
      continue;
    }
    std::visit(Overloaded{
                   [this](keeper::Welcome& welcome) {
                     welcome_ = std::move(welcome);
                     welcomed_ = true;
                     reconnect_delay_ = {};
                     callbacks_.on_welcome();
                   },
                   [this](keeper::Configured& configured) {
                     answer_first(configuring_, configured.error
                                                    ? Result<IsolationReport>(fail("{}", *configured.error))
                                                    : std::move(configured.report));
                   },
                   [this](keeper::Ended& ended) { take(std::move(ended)); },
                   [this](keeper::Identified& identified) { answer_first(identifying_, identified.id); },
                   [this](keeper::Measured& measured) { answer_first(measuring_, std::move(measured)); },
                   [this](keeper::Withdrawn& withdrawn) {
                     welcome_.cpus = withdrawn.cpus;
                     callbacks_.on_withdrawn(withdrawn);
                   },
                   [this](keeper::Enforced& enforced) { callbacks_.on_enforced(std::move(enforced.report)); },
                   [this](keeper::Leaving&) { callbacks_.on_leaving(); },
               },
               *report);
  }
}

void KeeperLink::take(keeper::Ended ended) {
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

void KeeperLink::lose() {
  link_.reset();
  going_ = false;
  if (on_gone_) {
    if (child_ == 0) std::exchange(on_gone_, nullptr)();
    return;
  }
  reconnect_timer_.set_after(reconnect_delay_ = std::min(reconnect_delay_ + 5ms, kSlowestReconnect));
  if (!std::exchange(welcomed_, false)) return;
  callbacks_.on_lost();
  end_silence();
  while (!configuring_.empty()) answer_first(configuring_, Result<IsolationReport>(fail("the keeper is gone")));
  while (!identifying_.empty()) answer_first(identifying_, std::nullopt);
  while (!measuring_.empty()) answer_first(measuring_, keeper::Measured());
  for (const auto& [id, on_end] : std::exchange(helpers_, {})) {
    on_end({.id = id, .ending = Ending::decided(Outcome::lost, "lost: the keeper is gone")});
  }
}

void KeeperLink::send(const keeper::KeeperRequest& order, os::SharedFds fds) {
  if (welcomed_ && link_) link_->send(keeper::encode(order), std::move(fds));
}

void KeeperLink::configure(Layout layout, std::function<void(Result<IsolationReport>)> done) {
  if (!welcomed_) return done(fail("the keeper is not running"));
  configuring_.push_back(std::move(done));
  send(keeper::Configure{std::move(layout)});
}

void KeeperLink::identify(pid_t pid, std::function<void(std::optional<JobId>)> done) {
  if (!welcomed_) return done(std::nullopt);
  if (identifying_.empty()) {
    heard_at_ = clock_now();
    silence_timer_.set_no_later_than(heard_at_ + 1s);
  }
  identifying_.push_back(std::move(done));
  send(keeper::Identify{pid});
}

void KeeperLink::measure(bool all, std::function<void(keeper::Measured)> done) {
  if (!welcomed_) return done({});
  measuring_.push_back(std::move(done));
  send(keeper::Measure{all});
}

void KeeperLink::acknowledge(JobId id) {
  if (acknowledged_.empty()) loop_.later([this] { send_acknowledgements(); });
  acknowledged_.push_back(id);
}

void KeeperLink::send_acknowledgements() {
  if (!acknowledged_.empty()) send(keeper::Acknowledge{std::exchange(acknowledged_, {})});
}

void KeeperLink::after_flush(os::Task task) {
  if (!link_) return task();
  // It must run even if the link breaks first.
  link_->after_flush(
      [guard = std::shared_ptr<void>(nullptr, [this, task = std::move(task)](void*) { loop_.later(task); })] {});
}

JobId KeeperLink::launch_helper(keeper::Launch order, os::SharedFds fds,
                                std::function<void(const keeper::Ended&)> on_end) {
  order.id = ++last_helper_;
  order.tethered = true;
  helpers_[order.id] = std::move(on_end);
  send(order, std::move(fds));
  return last_helper_;
}

void KeeperLink::shut_down(os::Task done) {
  reconnect_timer_.cancel();
  if (!link_ && child_ == 0) return done();
  on_gone_ = std::move(done);
  send_acknowledgements();
  send(keeper::Shutdown());
  if (!welcomed_ && child_ != 0) ::kill(child_, SIGTERM);
  if (!welcomed_ && child_ == 0) lose();
}

}  // namespace bulkhead::server
