#include "keeper/keeper.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "common/os/file.hpp"
#include "common/os/socket.hpp"
#include "common/os/surroundings.hpp"
#include "common/systemd/log.hpp"
#include "common/systemd/login.hpp"
#include "common/systemd/manager.hpp"

namespace bulkhead::keeper {
namespace {

constexpr Duration kDaemonPatience = 30s;
constexpr Duration kSettlePeriod = 2ms;

Ending watchdog_ran_out() { return Ending::lost("its watchdog ran out"); }

}  // namespace

Keeper::Keeper(Parts parts)
    : state_dir_(std::move(parts.state_dir)),
      spawned_(parts.spawned),
      lock_(std::move(parts.lock)),
      handover_file_(state_dir_),
      jobs_(loop_, std::move(parts.spawner), isolation::KeeperTag(state_dir_),
            {[this](Jobs::End end) { on_ended(std::move(end)); }, [this](JobId id) { send(Returned{id}); },
             [this](Lingering job) { send(std::move(job)); }}),
      watchdogs_(loop_,
                 [this](JobId id) {
                   jobs_.command(Stop{id, watchdog_ran_out(), true});
                 }),
      cgroups_(
          loop_, std::move(parts.tree), [this](const Withdrawn& withdrawn) { send(withdrawn); },
          [this](isolation::Tree::Applied applied) { on_caught_up(std::move(applied)); }),
      successor_(loop_, std::move(parts.command)),
      listener_(std::move(parts.listener)),
      listener_watch_(loop_, listener_.get(), EPOLLIN, [this](std::uint32_t) { accept(); }),
      daemon_timer_(loop_, [this] { quit_if_done(); }),
      settle_timer_(loop_, [this] { renew_when_settled(); }),
      on_terminate_(loop_, SIGTERM, [this] { stop(); }),
      on_interrupt_(loop_, SIGINT, [this] { stop(); }) {
  await_daemon();
}

Result<> Keeper::take_handover() {
  Handover handover = TRY(handover_file_.take()).value_or(Handover{{os::random_number() >> 1U, wall_now()}});
  lineage_ = handover.lineage;
  for (Ended& result : handover.results) results_.hold({std::move(result)});
  avoided_cpus_ = CpuSet(os::avoided_cpus());
  return {};
}

void Keeper::run() {
  reserve_handover();
  sd::notify("READY=1");
  loop_.feed_watchdog();
  loop_.run();

  ::unlink(socket_path(state_dir_).c_str());
  if (const auto left = handover_file_.leave(lineage_, results_); !left)
    sd::log(sd::Level::error, left.error().message);
  jobs_.finish_chores();
  cgroups_.remove_tree();
}

void Keeper::accept() {
  os::Fd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  const auto peer = os::peer_of(socket.get());
  if (!peer || peer->uid != ::geteuid() || stage_ != Stage::serving) return;

  // The next daemon waits in the backlog until all that this one sent has been read.
  listener_watch_.set_events(0);
  daemon_timer_.cancel();
  ++daemons_served_;
  heard_ = 0;
  daemon_ = std::make_unique<event::Link>(
      loop_, os::Channel(std::move(socket), os::Channel::Framing::length_prefixed, kLongestMessage),
      event::Link::Callbacks{[this] { read_requests(); }, [this] { lose_daemon(); }});
  welcome();
  send(cgroups_.withdrawn());
}

void Keeper::welcome() {
  Welcome welcome{.pid = ::getpid(),
                  .lineage = lineage_,
                  .outdated = successor_.is_new(),
                  .cpus = cgroups_.withdrawn().cpus,
                  .avoided_cpus = avoided_cpus_,
                  .running = jobs_.untethered(),
                  .namespaces = os::name_own_namespaces(),
                  .protocol = kProtocol};
  for (const auto& [id, result] : results_.all()) {
    if (result.files.empty()) welcome.ended.push_back(result.ended);
  }
  welcome.results_to_follow = results_.all().size() - welcome.ended.size();
  send(std::move(welcome));
  for (const auto& [id, result] : results_.all()) {
    if (!result.files.empty()) send(result.ended, 0, result.files);
  }
}

void Keeper::read_requests() {
  while (const auto message = daemon_->next().value_or(std::nullopt)) {
    ReceivedRequest received = decode_request(message->body);
    heard_ = received.id;
    if (received.request) {
      std::visit([&](auto& order) { obey(order, message->fds); }, *received.request);
      continue;
    }
    const std::string& cause = received.request.error().message;
    sd::log(sd::Level::error, "the keeper refuses a request of the daemon, since " + cause);
    send(Refused{cause}, received.id);
  }
}

// The link then reads what the daemon had sent, and closes.
void Keeper::drop_daemon() {
  daemon_->flush();
  ::shutdown(daemon_->channel().fd(), SHUT_RDWR);
}

void Keeper::lose_daemon() {
  read_requests();
  daemon_.reset();
  jobs_.lose_daemon();
  if (stage_ == Stage::settling) return renew_when_settled();
  if (stage_ != Stage::checking) listener_watch_.set_events(EPOLLIN);
  quit_if_done();
}

void Keeper::await_daemon() {
  if (spawned_) daemon_timer_.set_after(kDaemonPatience);
}

void Keeper::send(Report report, RequestId answers, os::SharedFds files) {
  if (!daemon_) return;
  std::string message = encode_report({std::move(report), answers, heard_});
  if (message.size() > kMostBytesOnALoop) return daemon_->send_large(std::move(message), std::move(files));
  daemon_->send(message, std::move(files));
}

std::function<void(Report)> Keeper::answer_later() {
  return [this, asker = daemons_served_, request = heard_](Report report) {
    if (asker == daemons_served_) send(std::move(report), request);
  };
}

void Keeper::on_ended(Jobs::End end) {
  Ended& ended = end.result.ended;
  std::string note = std::exchange(ended.note, {});
  if (end.can_wait && daemon_) {
    daemon_->send_soon(encode_report({ended, end.request, heard_}));
  } else {
    send(ended, end.request, end.result.files);
  }
  ended.note = std::move(note);
  if (!end.tethered) results_.hold(std::move(end.result));
  quit_if_done();
}

void Keeper::obey(Configure& order, const os::SharedFds& /*fds*/) {
  jobs_.retire_spawners();
  cgroups_.apply(order.layout, [this, answer = answer_later(), spare = order.layout.spare_cpus](auto applied) {
    if (!applied) return answer(Configured{.error = applied.error().message});
    jobs_.set_pool_cgroups(std::move(applied->pool_cgroups));
    pinning_.keep_to(spare.numbers());
    answer(Configured{.report = std::move(applied->report)});
  });
}

void Keeper::on_caught_up(isolation::Tree::Applied applied) {
  jobs_.set_pool_cgroups(std::move(applied.pool_cgroups));
  send(Enforced{std::move(applied.report)});
}

void Keeper::obey(Launch& order, const os::SharedFds& fds) {
  if (stage_ == Stage::stopping) return;  // The daemon learns from the next keeper that it never happened.
  results_.drop(order.id);
  longest_grace_ = std::max(longest_grace_, order.kill_grace);
  if (order.watchdog.empty() || watchdogs_.watch(order.context.identity.uid, order.watchdog, order.id)) {
    jobs_.launch(std::move(order), fds, heard_);
  } else {
    Ended ended{.id = order.id, .ending = watchdog_ran_out(), .started = wall_now(), .note = std::move(order.note)};
    on_ended({{std::move(ended)}, heard_});
  }
  reserve_handover();
}

void Keeper::reserve_handover() {
  handover_file_.reserve(jobs_.size() + results_.all().size(), jobs_.bytes_of_notes() + results_.bytes_of_notes());
}

void Keeper::obey(Recall& order, const os::SharedFds& /*fds*/) { jobs_.recall(order.id); }

void Keeper::obey(Acknowledge& order, const os::SharedFds& /*fds*/) {
  for (const JobId id : order.ids) results_.drop(id);
}

void Keeper::obey(Measure& order, const os::SharedFds& /*fds*/) {
  cgroups_.measure(jobs_.prepare_measurement(order.all), [this, answer = answer_later()](Measured measured) {
    measured.longest_turn = loop_.longest_turn();
    answer(std::move(measured));
  });
}

void Keeper::stop() {
  stage_ = Stage::stopping;
  sd::notify_stopping(longest_grace_);
  send(Leaving());
  jobs_.stop_all(Ending::decided(Outcome::cancelled, "cancelled: " + sd::why_stopped()));
  quit_if_done();
}

void Keeper::quit_if_done() {
  const bool is_abandoned = stage_ == Stage::serving && spawned_ && !daemon_ && !daemon_timer_.is_set();
  if (jobs_.size() == 0 && (stage_ == Stage::stopping || is_abandoned)) loop_.quit();
}

void Keeper::obey(Renew& /*order*/, const os::SharedFds& /*fds*/) {
  if (stage_ != Stage::serving) return;
  stage_ = Stage::checking;
  send(Leaving(), heard_);
  const saved::Keeper state = save().first;
  successor_.check(state, [this](const Result<>& verdict) { on_checked(verdict); });
}

void Keeper::on_checked(const Result<>& verdict) {
  if (stage_ != Stage::checking) return;
  if (daemon_) drop_daemon();
  if (!verdict) return stay(verdict.error());
  stage_ = Stage::settling;
  if (!daemon_) renew_when_settled();
}

void Keeper::renew_when_settled() {
  if (stage_ != Stage::settling) return;
  if (!jobs_.is_settled()) return settle_timer_.set_after(kSettlePeriod);
  jobs_.finish_chores();
  pinning_.keep_to({});  // The next program takes its affinity for the one that the process was started with.
  const auto [state, pauses] = save();
  stay(successor_.become(state));
}

void Keeper::stay(const Error& error) {
  sd::log(
      sd::Level::error,
      text("the keeper cannot become the installed program, and goes on with its jobs as it is: {}", error.message));
  stage_ = Stage::serving;
  await_daemon();
  if (!daemon_) listener_watch_.set_events(EPOLLIN);
}

std::pair<saved::Keeper, std::vector<OutputReader::Pause>> Keeper::save() {
  saved::Keeper state{.lock = {lock_.get()},
                      .listener = {listener_.get()},
                      .lineage = lineage_,
                      .avoided_cpus = avoided_cpus_,
                      .longest_grace = longest_grace_,
                      .cgroups = cgroups_.save(),
                      .watchdogs = watchdogs_.save()};
  for (const auto& [id, result] : results_.all()) state.results.push_back(result.save());
  std::vector<OutputReader::Pause> pauses = jobs_.save(state);
  return {std::move(state), std::move(pauses)};
}

void Keeper::resume(const saved::Keeper& state) {
  lineage_ = state.lineage;
  avoided_cpus_ = state.avoided_cpus;
  longest_grace_ = state.longest_grace;
  for (const saved::HeldResult& result : state.results) results_.hold(HeldResult::restore(result));
  jobs_.set_pool_cgroups(cgroups_.restore(state.cgroups));
  jobs_.restore(state);
  if (state.watchdogs) watchdogs_.restore(*state.watchdogs);
}

}  // namespace bulkhead::keeper
