#include "bulkheadd/workers/worker.hpp"

#include "bulkheadd/rpc/users.hpp"

namespace bulkhead::server {
namespace {

constexpr Duration kFarewell = 1s;
constexpr Duration kLongestAbandonedCall = 30s;

Ending worker_failed(const std::string& what) { return Ending::decided(Outcome::failed, "the worker " + what); }

}  // namespace

Worker::Worker(const Services& services, const std::string& pool, WorkerLog& log, Observer& observer)
    : services_(services),
      log_(log),
      observer_(observer),
      exchange_(services, pool, *this),
      stderr_(services.loop, [this](std::string_view line) { this->log(line); }),
      stdout_(services.loop, [this](std::string_view line) { this->log(line); }),
      timer_(services.loop, [this] { on_timer(); }) {}

Result<> Worker::start(const PoolSpec& pool, const WorkerSpec& spec) {
  os::SharedFds theirs = TRY(exchange_.channel().open());
  theirs.push_back(TRY(stderr_.open()));
  ExecContext context{.identity = spec.identity, .env = minimal_environment({spec.user, spec.home})};
  context.env.add("BULKHEAD_SOCKET=" + services_.socket);
  context.env.add("BULKHEAD_POOL=" + pool.name);
  if (const auto folder = exchange_.channel().offer_private_pipes(services_.socket)) {
    context.env.add("BULKHEAD_PIPES=" + *folder);
  } else {
    log_.write(sd::Level::warning, "a worker gets no private pipes: " + folder.error().message);
  }
  id_ = services_.keeper.launch_helper(
      {.cgroup = cgroup_of_pool(pool.name),
       .argv = spec.command,
       .context = std::move(context),
       .kill_grace = pool.kill_grace,
       .setuid = pool.setuid},
      std::move(theirs), [self = shared_from_this()](const keeper::Ended& ended) { self->on_end(ended); });
  return {};
}

api::WorkerState Worker::state() const {
  if (is_leaving_) return api::WorkerState::stopping;
  if (!is_ready_) return api::WorkerState::starting;
  return call_ ? api::WorkerState::busy : api::WorkerState::idle;
}

void Worker::became_ready() {
  if (is_leaving_) return;
  is_ready_ = true;
  observer_.became_ready(*this);
}

bool Worker::check_fitness() {
  if (!is_leaving_) exchange_.channel().prepare();
  return !is_leaving_;
}

void Worker::serve(WorkerCall call) {
  call_ = std::move(call);
  timer_.set_no_later_than(call_->deadline);
  exchange_.begin(*call_);
}

void Worker::exchanged(Ending ending, Payload output) {
  if (ending.status != 0) {  // So that its account of the failure carries the call's id.
    stdout_.catch_up();
    stderr_.catch_up();
  }
  ++calls_served_;
  const WorkerCall call = *std::exchange(call_, std::nullopt);
  observer_.served(*this, call, std::move(ending), std::move(output));
}

void Worker::breached(const std::string& what) {
  const bool may_quote_another_caller = what.starts_with("printed ") && calls_served_ > 0;
  if (!may_quote_another_caller || !call_ || call_->is_privileged) return kill(worker_failed(what));
  log_.write(sd::Level::warning, "the worker " + what, call_->job);
  kill(worker_failed("printed something that is not an answer, which the daemon's log shows"));
}

// It is probably exiting, and its status will say more than we could.
void Worker::closed_a_pipe() {
  if (!is_leaving_) leave();
}

void Worker::log(std::string_view line) {
  log_.write(sd::Level::info, text("worker: {}", line), call_ ? std::optional(call_->job) : std::nullopt);
}

void Worker::abandon_call() {
  call_->is_stopped = true;
  if (call_->deadline != kNever) return;
  call_->deadline = clock_now() + kLongestAbandonedCall;
  timer_.set_no_later_than(call_->deadline);
}

void Worker::cancel_call(Ending ending) {
  call_->is_stopped = true;
  kill(std::move(ending));
}

void Worker::kill(Ending ending) {
  if (verdict_) return;
  verdict_ = std::move(ending);
  is_leaving_ = true;
  exchange_.stop();
  services_.keeper.send(keeper::Stop{id_, *verdict_, true});
}

void Worker::retire() {
  if (is_leaving_) return;
  if (calls_served_ > 0 || channel().dialect() != protocol::Dialect::plain) return leave();
  // At the end of its input it would take the readiness probe for a line, and fail to parse that.
  is_leaving_ = true;
  services_.keeper.send(keeper::Stop{id_, Ending::cancelled("the worker is not needed")});
}

void Worker::leave() {
  is_leaving_ = true;
  exchange_.channel().close_stdin();
  farewell_ = clock_now() + kFarewell;
  timer_.set_no_later_than(farewell_);
}

void Worker::on_timer() {
  const Instant now = clock_now();
  if (now >= farewell_) {
    farewell_ = kNever;
    services_.keeper.send(keeper::Stop{id_, worker_failed("closed its stdin or its stdout")});
  }
  const Instant deadline = call_ && !verdict_ ? call_->deadline : kNever;
  if (now >= deadline) return kill(call_->timed_out());
  timer_.set_no_later_than(std::min(deadline, farewell_));
}

void Worker::on_end(const keeper::Ended& ended) {
  is_leaving_ = true;
  farewell_ = kNever;
  stdout_.close();
  stderr_.close();
  if (ended.usage.leftovers) log(ended.usage.leftovers->description);
  const bool has_succeeded = ended.ending.outcome == Outcome::succeeded;
  exchange_.finish(has_succeeded, [self = shared_from_this(), ending = ended.ending, usage = ended.usage] {
    self->observer_.gone(*self, self->ending_of_call(ending), usage);
  });
}

Ending Worker::ending_of_call(const Ending& own) const {
  if (verdict_) return *verdict_;
  if (own.outcome == Outcome::not_started) return worker_failed("did not start: " + own.reason);
  if (!own.reason.empty()) return own;
  return worker_failed(describe(own) + (call_ ? " without an answer" : is_ready_ ? "" : " before it read its stdin"));
}

}  // namespace bulkhead::server
