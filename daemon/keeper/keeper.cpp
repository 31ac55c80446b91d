#include "keeper/keeper.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "base/overloaded.hpp"
#include "os/socket.hpp"
#include "systemd/log.hpp"
#include "systemd/login.hpp"
#include "systemd/manager.hpp"

namespace bulkhead::keeper {
namespace {

constexpr Duration kFirstDaemonPatience = 30s;

bool has_been_replaced(const std::string& program) {
  struct stat running {};
  struct stat installed {};
  return ::stat("/proc/self/exe", &running) == 0 && ::stat(program.c_str(), &installed) == 0 &&
         (running.st_ino != installed.st_ino || running.st_dev != installed.st_dev);
}

}  // namespace

Keeper::Keeper(Parts parts)
    : state_dir_(std::move(parts.state_dir)),
      spawned_(parts.spawned),
      program_(std::move(parts.program)),
      lineage_(parts.handover.lineage),
      avoided_cpus_(parts.handover.avoided_cpus),
      jobs_(loop_, std::move(parts.launcher),
            [this](Ended ended, bool tethered) { on_ended(std::move(ended), tethered); }),
      cgroups_(
          loop_, std::move(parts.tree), [this](const Withdrawn& withdrawn) { send(withdrawn); },
          [this](isolation::Tree::Applied applied) { on_caught_up(std::move(applied)); }),
      listener_(std::move(parts.listener)),
      listener_watch_(loop_, listener_.get(), EPOLLIN, [this](std::uint32_t) { accept(); }),
      first_daemon_timer_(loop_, [this] { quit_if_done(); }),
      on_terminate_(loop_, SIGTERM, [this] { leave(Exit::stop); }),
      on_interrupt_(loop_, SIGINT, [this] { leave(Exit::stop); }) {
  for (Ended& result : parts.handover.results) results_[result.id] = std::move(result);
  if (spawned_) first_daemon_timer_.set_after(kFirstDaemonPatience);
}

Result<Keeper::Exit> Keeper::run() {
  sd::notify("READY=1");
  loop_.feed_watchdog();
  loop_.run();

  ::unlink(socket_path(state_dir_).c_str());
  const Exit exit = exit_.value_or(Exit::stop);
  Handover handover{.lineage = lineage_, .avoided_cpus = avoided_cpus_, .stopped = exit == Exit::stop};
  for (auto& [id, result] : results_) handover.results.push_back(std::move(result));
  const auto left = handover.leave(state_dir_);
  jobs_.finish_chores();
  exit == Exit::stop ? cgroups_.remove_tree() : cgroups_.wait();
  if (!left) sd::log(sd::Level::error, left.error().message);
  return exit;
}

void Keeper::accept() {
  os::Fd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  const auto peer = os::peer_of(socket.get());
  if (!peer || peer->uid != ::geteuid() || exit_) return;

  // The next daemon waits in the backlog until all that this one sent has been obeyed.
  listener_watch_.set_events(0);
  first_daemon_timer_.cancel();
  ++daemons_served_;
  daemon_ = std::make_unique<event::Link>(
      loop_, os::Channel(std::move(socket), os::Channel::Framing::length_prefixed, kLongestMessage),
      event::Link::Callbacks{[this] { read_orders(); }, [this] { lose_daemon(); }});
  Welcome welcome{::getpid(),         lineage_, has_been_replaced(program_), cgroups_.withdrawn().cpus, avoided_cpus_,
                  jobs_.untethered(), {}};
  for (const auto& [id, result] : results_) welcome.ended.push_back(result);
  send(welcome);
  send(cgroups_.withdrawn());
}

void Keeper::read_orders() {
  while (const auto message = daemon_->next().value_or(std::nullopt)) {
    const auto order = decode_order(message->body);
    if (!order) {
      sd::log(sd::Level::error, "the daemon sent an order that this keeper does not understand");
      continue;
    }
    std::visit(Overloaded{[this](const auto& other) { obey(other); },
                          [&](const Launch& launch) {
                            if (exit_) return;  // The daemon learns from the next keeper that it never happened.
                            results_.erase(launch.id);
                            longest_grace_ = std::max(longest_grace_, launch.kill_grace);
                            jobs_.launch(launch, message->fds);
                          }},
               *order);
  }
}

void Keeper::lose_daemon() {
  daemon_.reset();
  listener_watch_.set_events(EPOLLIN);
  jobs_.kill_tethered();
  quit_if_done();
}

void Keeper::send(const Report& report) {
  if (daemon_) daemon_->send(encode(report));
}

std::function<void(const Report&)> Keeper::reply_later() {
  return [this, asker = daemons_served_](const Report& report) {
    if (asker == daemons_served_) send(report);
  };
}

void Keeper::on_ended(Ended ended, bool tethered) {
  std::string note = std::exchange(ended.note, {});
  send(ended);
  ended.note = std::move(note);
  if (!tethered) results_[ended.id] = std::move(ended);
  quit_if_done();
}

void Keeper::obey(const Configure& order) {
  cgroups_.apply(order.layout, [this, reply = reply_later(), spare = order.layout.spare_cpus](auto applied) {
    if (!applied) return reply(Configured{.error = applied.error().message});
    jobs_.set_sites(std::move(applied->sites));
    pinning_.keep_to(spare.numbers());
    reply(Configured{.report = std::move(applied->report)});
  });
}

void Keeper::on_caught_up(isolation::Tree::Applied applied) {
  jobs_.set_sites(std::move(applied.sites));
  send(Enforced{std::move(applied.report)});
}

void Keeper::obey(const Acknowledge& order) {
  for (const JobId id : order.ids) results_.erase(id);
}

void Keeper::obey(const Measure& order) { cgroups_.measure(jobs_.prepare_measurement(order.all), reply_later()); }

void Keeper::leave(Exit exit) {
  exit_ = exit;
  if (exit == Exit::stop) sd::notify_stopping(longest_grace_);
  send(Leaving());
  jobs_.stop_all(Ending::decided(Outcome::cancelled, "cancelled: " + sd::why_stopped()));
  quit_if_done();
}

void Keeper::quit_if_done() {
  if (jobs_.empty() && (exit_ || (spawned_ && !daemon_))) loop_.quit();
}

}  // namespace bulkhead::keeper
