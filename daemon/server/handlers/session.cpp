#include "server/handlers/session.hpp"

#include <csignal>

#include "base/text.hpp"
#include "base/units.hpp"
#include "os/file.hpp"
#include "os/signal.hpp"
#include "server/handlers/lookup.hpp"
#include "server/telemetry/views.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kLargestBacklog = std::size_t{128} << 20U;
constexpr std::size_t kMostUnread = std::size_t{1} << 20U;  // A caller who reads no results gets no more jobs.
constexpr unsigned kMostReadAhead = 64;

std::size_t weight_of(const Session::Item& item) { return sizeof item + item.word.size(); }

}  // namespace

Session::Session(const Services& services, RpcCallPtr call, Setup setup)
    : services_(services), engine_(services.engine), call_(std::move(call)), setup_(std::move(setup)) {
  const policy::Pool* pool = engine_.policy().find_pool(setup_.order.record.pool);
  const bool fallback_follows = pool != nullptr && pool->spec.fallback && pool->spec.fallback->follows_a_start();
  Terms& terms = setup_.order.record.terms;
  spool_ = setup_.stdio == Stdio::attached && (terms.retries > 0 || fallback_follows);
  terms.replayable = spool_ || setup_.stdio == Stdio::captured;
}

void Session::start() {
  self_ = shared_from_this();
  call_->on_hangup([self = self_] {
    self->abort({protocol::error::kUnavailable, "the first caller with this token went away"});
  });
  engine_.find_parent(call_, [self = self_](std::optional<JobId> parent) { self->begin(parent); });
}

void Session::begin(std::optional<JobId> parent) {
  if (ended_) return;
  join_ = engine_.open_join(parent, [this] { end(); });
  if (parent && engine_.find(*parent)) setup_.order.record.parent = *parent;
  if (is_batch()) {
    const JobSpec& order = setup_.order;
    if (const auto fault = check_pool(engine_, call_->caller(), order.record)) return abort(*fault);
    if (const auto id = engine_.context().ids.peek(); !id) return abort(unavailable(id.error()));
    setup_.batch->id = setup_.order.record.batch = engine_.context().ids.take();
    const bool accepted_before =
        order.sending.first_at && engine_.is_from_before(past_instant_of(*order.sending.first_at));
    const auto refusal =
        engine_.tell().make_batch(*join_, order.record.pool, *setup_.batch, accepted_before, clock_now());
    if (refusal) return abort(fault_for(*refusal, order.record.pool));
    announce_window();
  }
  take_in();
}

void Session::announce_window() {
  const policy::Pool* pool = engine_.policy().find_pool(setup_.order.record.pool);
  const unsigned share = std::min(setup_.batch->share.value_or(kMostSlots), pool != nullptr ? pool->concurrency() : 1);
  if (share == share_) return;
  share_ = share;
  window_ = share + std::min(share + 24, kMostReadAhead);
  call_->stream(api::Batch::Out{.batch = setup_.batch->id, .window = window_, .jobs = share, .spool = spool_});
}

bool Session::add(std::vector<Item> items, bool last) {
  if (backlog_bytes_ > kLargestBacklog) return false;
  for (Item& item : items) {
    if (spool_ && !is_batch()) item.stdio.clear();  // They are the caller's own, and it will want to stand between.
    next_index_ = item.index + 1;
    backlog_bytes_ += weight_of(item);
    backlog_.push_back(std::move(item));
  }
  input_ended_ = last;
  take_in();
  return true;
}

// Makes jobs of as many items as the window allows.
void Session::take_in() {
  while (join_ && !waiting_ && engine_.policy().takes_jobs(*join_)) {
    if (backlog_.empty()) {
      if (input_ended_) engine_.tell().seal(*join_);
      break;
    }
    // What was sent before a restart may be running, so it cannot wait for room.
    const bool resent = backlog_.front().sending.first_at.has_value();
    if (tasks_.size() >= window_ && !resent) break;
    if (call_->unsent() > kMostUnread) {
      waiting_ = true;
      call_->after_flush([self = self_] {
        self->waiting_ = false;
        self->take_in();
      });
    } else if (may_have_run(backlog_.front())) {
      look_up_earlier_runs(std::min<std::size_t>(backlog_.size(), window_));
    } else {
      backlog_bytes_ -= weight_of(backlog_.front());
      Item item = std::move(backlog_.front());
      backlog_.pop_front();
      admit(std::move(item));
    }
  }
  if (!is_batch()) engine_.settle();  // So that the next request is judged by what this one took.
}

void Session::look_up_earlier_runs(std::size_t count) {
  using Found = std::vector<std::optional<FinishedJob>>;
  std::vector<std::string> tokens;
  for (std::size_t index = 0; index < count; ++index) tokens.push_back(token_of(backlog_[index]));
  waiting_ = true;
  engine_.context().archive.read<Found>(
      [tokens](store::Store& store) -> Result<Found> {
        Found found;
        for (const std::string& token : tokens) {
          const std::optional<JobId> id = TRY(store.find_token(token));
          found.push_back(id ? TRY(store.find(*id)) : std::nullopt);
        }
        return found;
      },
      // Without the store, the keeper still has every result that a client did not get.
      [self = self_, count](const Result<Found>& found) {
        self->engine_.settle();
        for (std::size_t index = 0; index < count && self->engine_.policy().takes_jobs(*self->join_); ++index) {
          self->backlog_bytes_ -= weight_of(self->backlog_.front());
          Item item = std::move(self->backlog_.front());
          self->backlog_.pop_front();
          self->resume_or_admit(std::move(item), found ? found->at(index) : std::nullopt);
        }
        self->waiting_ = false;
        self->take_in();
      });
}

void Session::resume_or_admit(Item item, const std::optional<FinishedJob>& stored) {
  if (auto orphan = services_.orphans.claim(token_of(item))) return take_over(std::move(item), std::move(*orphan));
  if (stored) {
    const JobPtr job = job_from_history(*stored);
    job->life().usage.output_dropped = setup_.stdio == Stdio::captured ? 1 : 0;  // History has no output.
    return deliver(item.index, job, nullptr);
  }
  const std::optional<WallTime> sent = item.sending.first_at;
  if (!sent || *sent >= engine_.context().keeper.welcome().lineage.since) return admit(std::move(item));

  // Daemon and keeper have both died since it was sent, and with them all knowledge of whether it ran.
  const JobPtr job = setup_.order.make_job(command_of(item, kLongestShownCommand), *this);
  job->record.submitted = *sent;
  job->life().result = JobResult{
      .ending = Ending::decided(Outcome::lost, "lost: the daemon and the keeper both died, and it may have run"),
      .finished = wall_now()};
  deliver(item.index, job, nullptr);
}

void Session::take_over(Item item, Orphans::Orphan orphan) {
  const std::uint64_t index = item.index;
  const JobPtr job = std::move(orphan.job);
  if (job->result() != nullptr) return deliver(index, job, orphan.receipt);
  if (const auto refusal = engine_.tell().await(*join_, job->record.id, true))
    return abort(fault_for(*refusal, job->record.pool));
  if (setup_.stdio == Stdio::attached) item.stdio.clear();
  job->sponsor = this;
  job->index = index;
  tasks_[index] = {std::move(item), job};
  if (orphan.wants_launch && !job->life().stop) launch(*job);
}

void Session::admit(Item item) {
  const JobPtr job = setup_.order.make_job(command_of(item, kLongestShownCommand), *this);
  job->life().client = call_->caller().pid;
  job->index = item.index;
  job->life().token = token_of(item);
  if (const auto& sent = item.sending.first_at)
    job->arrived = past_instant_of(*sent);  // It keeps its place over a restart.
  auto fault = is_batch() ? std::nullopt : check_pool(engine_, call_->caller(), job->record);
  if (!fault) fault = engine_.admit(job, join_);
  if (fault) return abort(*fault);
  tasks_[job->index] = {std::move(item), job};
}

std::string Session::token_of(const Item& item) const {
  const std::string& token = setup_.order.token;
  return is_batch() && !token.empty() ? text("{}/{}", token, item.index) : token;
}

Words Session::command_of(const Item& item, std::size_t limit) const {
  return is_batch() ? setup_.item_command.fill(item.word, item.index + 1, limit) : setup_.order.argv;
}

// A reload may have taken the caller off the pool's allow list. Items that run may finish.
bool Session::stop_if_barred() {
  const policy::Pool* pool = engine_.policy().find_pool(setup_.order.record.pool);
  if (!barred_ && is_allowed(call_->caller().identity, pool->spec)) return false;
  if (!barred_) barred_ = not_allowed(call_->caller(), pool->spec);
  if (engine_.policy().takes_jobs(*join_)) engine_.tell().seal(*join_);
  return true;
}

void Session::launch(Job& job) {
  Task& task = tasks_.at(job.index);
  const auto drop = [&](const std::string& why) {
    engine_.tell().drop(job.record.id, Ending::decided(Outcome::not_started, why), clock_now());
  };
  if (is_batch() && stop_if_barred()) return drop(barred_->message);
  if (setup_.stdio == Stdio::attached && task.item.stdio.empty()) return ask_for_stdio(task);
  Words command = command_of(task.item, kLongestCommandLine);
  if (command.joined.size() > kLongestCommandLine) {
    return drop(text("with this item, its arguments are longer than the {} that the kernel takes",
                     format_size(kLongestCommandLine)));
  }

  // We keep no copy that we can ask for again: a pipe's reader sees its end only when all writers have closed it.
  os::SharedFds fds = setup_.stdio == Stdio::attached ? std::exchange(task.item.stdio, {}) : task.item.stdio;
  if (fds.size() == 2) {
    auto dev_null = os::open_dev_null();
    if (!dev_null) return drop(dev_null.error().message);
    fds.emplace(fds.begin(), std::move(*dev_null));
  }
  if (setup_.folder) fds.push_back(setup_.folder);
  engine_.launch(job,
                 {.argv = std::move(command),
                  .surroundings = setup_.order.surroundings,
                  .stdio = setup_.stdio == Stdio::captured ? keeper::Stdio::captured : keeper::Stdio::passed,
                  .cwd_passed = static_cast<bool>(setup_.folder),
                  .input = Payload(setup_.input),
                  .output_limit = api::kLongestCapture},
                 std::move(fds));
  if (suspended_) engine_.context().keeper.send(keeper::Signal{job.record.id, SIGSTOP});
}

void Session::ask_for_stdio(Task& task) {
  task.asked = std::make_unique<event::Timer>(engine_.context().loop, [this, id = task.job->record.id] {
    engine_.tell().cancel(
        id, Ending::decided(Outcome::cancelled, "cancelled: its client did not answer within its timeout"),
        clock_now());
  });
  if (const auto timeout = engine_.timeout_of(*task.job)) task.asked->set_after(*timeout + 1s);
  const bool spool = task.job->record.terms.replayable;
  is_batch() ? call_->stream(api::Batch::Out{.attach = task.item.index, .spool = spool})
             : call_->stream(api::Run::Out{.attach = true, .spool = spool});
}

void Session::attach(std::uint64_t index, os::SharedFds stdio) {
  const auto task = tasks_.find(index);
  if (task == tasks_.end() || !std::exchange(task->second.asked, nullptr)) return;
  Job& job = *task->second.job;
  if (stdio.empty()) return engine_.tell().drop(job.record.id, std::nullopt, clock_now());
  task->second.item.stdio = std::move(stdio);
  launch(job);
}

void Session::signal(int signal) {
  if (signal == SIGSTOP || signal == SIGCONT) suspended_ = signal == SIGSTOP;
  const bool runs = !is_batch() && !tasks_.empty() && tasks_.begin()->second.job->is_launched();
  if (os::ends_a_program(signal) && !runs) {
    return call_off(Ending::cancelled_by(signal));
  }
  for (const auto& [index, task] : tasks_) {
    if (!task.job->is_launched()) continue;
    if (os::ends_a_program(signal)) engine_.tell().interrupt(task.job->record.id);
    engine_.context().keeper.send(keeper::Signal{task.job->record.id, signal});
  }
}

void Session::call_off(const Ending& ending) {
  // What was sent before a restart has to be claimed before it can be cancelled.
  if (!join_ || (!backlog_.empty() && (!is_batch() || backlog_.front().sending.first_at))) {
    if (!ended_) engine_.context().archive.after_writes([self = self_, ending] { self->call_off(ending); });
    return;
  }
  engine_.tell().call_off(*join_, ending, clock_now());
}

void Session::finished(Job& job, const Receipt& receipt) {
  const auto task = tasks_.extract(job.index);
  deliver(job.index, task.mapped().job, receipt);
  if (is_batch() && !ended_) {
    announce_window();
    take_in();
  }
  forget_if_idle();
}

void Session::deliver(std::uint64_t index, const JobPtr& job, const Receipt& receipt) {
  if (!is_batch()) {
    run_result_ = job;  // The reply may have to wait for the caller's own slot.
    run_receipt_ = receipt;
    return;
  }
  const JobResult& result = *job->result();
  Life& life = job->life();
  const api::Batch::Out reply{.result = api::ItemResult{index,
                                                        job->record.id,
                                                        result.ending.outcome,
                                                        result.answer().status,
                                                        reason_for(result),
                                                        note_for(result),
                                                        result.ending.bad_program,
                                                        result.fallback.has_value(),
                                                        {std::move(life.stdout)},
                                                        {std::move(life.stderr)},
                                                        life.usage.output_dropped > 0}};
  // While enough items are in hand, the caller need not wake for each result.
  tasks_.size() > window_ / 2 + 1 ? call_->stream_soon(reply) : call_->stream(reply);
  call_->after_flush([receipt] {});
  // The scheduler does this for the jobs that it sees fail, but not for one that ended before a restart.
  if (job->sponsor != this && setup_.batch->fail_fast && result.answer().outcome != Outcome::succeeded) {
    call_off(Ending::decided(Outcome::cancelled, text("cancelled: job {} of its batch failed", job->record.id)));
  }
}

void Session::abort(const protocol::Fault& fault) {
  const auto self = shared_from_this();
  call_->fail(fault);
  for (const RpcCallPtr& follower : followers_) follower->fail(fault);
  if (!join_) return end();
  engine_.tell().abandon(*join_, Ending::decided(Outcome::cancelled, "cancelled: its client went away"), clock_now());
}

// The join has been released.
void Session::end() {
  ended_ = true;
  if (barred_) {
    call_->fail(*barred_);
  } else if (is_batch()) {
    call_->reply(api::Batch::Out{.batch = setup_.batch->id});
  } else if (run_result_) {
    Life& life = run_result_->life();
    const api::Run::Out reply{view_of(engine_, *run_result_, true),
                              {std::move(life.stdout)},
                              {std::move(life.stderr)},
                              life.usage.output_dropped > 0};
    for (const RpcCallPtr& follower : followers_) follower->reply(reply);
    call_->reply(reply);
    call_->after_flush([receipt = std::move(run_receipt_)] {});
  } else {
    call_->fail({protocol::error::kUnavailable, "cancelled: the job that this request came from has ended"});
  }
  forget_if_idle();
}

void Session::forget_if_idle() {
  if (!ended_ || !tasks_.empty() || !self_) return;
  services_.forget(setup_.order.token);
  engine_.context().loop.discard([last = std::move(self_)] {});
}

}  // namespace bulkhead::server
