#include "bulkheadd/handlers/batch.hpp"

#include <numeric>

#include "common/base/text.hpp"
#include "common/os/file.hpp"
#include "core/wording/results.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kMostUnread = std::size_t{1} << 20U;  // A caller who reads no results gets no more jobs.
constexpr unsigned kMostReadAhead = 64;
constexpr std::size_t kMostOffersInATurn = 32;

std::size_t bytes_of_word(std::size_t length) { return sizeof(Bytes) + length; }

}  // namespace

std::size_t Batch::Items::bytes_of(const std::vector<Bytes>& words) {
  const auto add = [](std::size_t sum, const Bytes& word) { return sum + bytes_of_word(word.data.size()); };
  return std::accumulate(words.begin(), words.end(), std::size_t{0}, add);
}

Batch::Batch(const JobServices& services, RpcCallPtr call, Setup setup, Terms terms, Items items)
    : Session(services, std::move(call), std::move(setup)),
      terms_(std::move(terms)),
      charge_(*caller().account),
      deadline_timer_(services.loop, [this] { take_in(); }) {
  add(std::move(items));
}

void Batch::begin() {
  close_at_hangup();
  nest([this] {
    const JobSpec& spec = setup_.spec;
    if (const auto fault = check_pool()) return fail(*fault);
    tell(lifecycle::OpenBatch{id(), spec.record.pool, terms_.share, terms_.fail_fast, spec.sending.first_at, false,
                              spec.record.terms->claim});
  });
}

void Batch::on(const lifecycle::BatchOpened& opened) {
  batch_ = opened.batch;
  if (deadline_) deadline_timer_.set_no_later_than(deadline_->at);
  announce_window();
  announce_hold();
  take_in();
}

void Batch::announce_window() {
  const policy::Pool* pool = services_.rules.pools.find(setup_.spec.record.pool);
  const unsigned share =
      pool != nullptr ? pool->share_of({.share = terms_.share, .claim = setup_.spec.record.terms->claim}) : share_;
  if (share == share_) return;
  share_ = share;
  window_ = share + std::min(share + 44, kMostReadAhead);
  call_->stream(api::Batch::Out{.batch = batch_, .window = window_, .jobs = share, .spool = spool_});
}

void Batch::announce_hold() {
  const policy::Pool* pool = services_.rules.pools.find(setup_.spec.record.pool);
  if (has_announced_hold_ || deadline_ || pool == nullptr || pool->breaker.circuit() != Circuit::open) return;
  if ((tasks_.empty() && backlog_.empty() && has_all_items_) || pool->spec().falls_back_on(Outcome::rejected)) return;
  has_announced_hold_ = true;
  call_->stream(api::Batch::Out{
      .held = text("the circuit of pool '{}' is open, and the batch waits until it is probed", pool->name())});
}

protocol::Fault Batch::missed_deadline() const {
  return {has_started_an_item_ ? protocol::error::kTimedOut : protocol::error::kExpired,
          "the batch " + Ending::missed_deadline(deadline_->length, has_started_an_item_).reason,
          setup_.spec.record.pool};
}

void Batch::add(Items items) {
  has_all_items_ = items.is_last;
  if (!items.words.empty()) {
    if (items.slot) taken_slots_.insert(*items.slot);
    next_index_ = items.first + items.words.size();
    charge_.add(items.bytes);
    backlog_.push_back(std::move(items));
  }
  take_in();
}

bool Batch::may_have_run() const { return has_item_tokens() && !backlog_.front().sending.is_first; }

bool Batch::has_unclaimed_jobs() const {
  return may_have_run() && services_.jobs.has_unclaimed(setup_.spec.token + "/");
}

bool Batch::is_reader_behind() const {
  return call_->unsent() > kMostUnread || (call_->unsent() > 0 && caller().account->is_overdrawn());
}

std::string Batch::token_of(std::uint64_t index) const {
  return has_item_tokens() ? text("{}/{}", setup_.spec.token, index) : "";
}

// Makes jobs of as many items as the window allows.
void Batch::take_in() {
  terms_.on_progress(caller());
  for (std::size_t offers = 0; batch_ && !is_sealed_ && !is_paused_; ++offers) {
    // What runs since before a restart must be claimed, also to be cancelled, and so cannot wait for room.
    const bool must_claim = has_backlog() && has_unclaimed_jobs();
    const bool has_offered_all = backlog_.empty() && has_all_items_;
    if (!has_offered_all && !is_called_off_ && is_late()) has_missed_deadline_ = true;
    if (!must_claim && (is_called_off_ || has_missed_deadline_ || has_offered_all)) {
      is_sealed_ = true;
      return tell(lifecycle::Seal{id()});
    }
    if (backlog_.empty() || (tasks_.size() >= window_ && !must_claim)) return;
    if (is_reader_behind()) return await_reader();
    if (may_have_run()) return look_up_next();
    if (offers < kMostOffersInATurn) {
      offer_next(nullptr);
      continue;
    }
    is_paused_ = true;
    services_.loop.post(while_open([this] {
      is_paused_ = false;
      take_in();
    }));
  }
}

void Batch::look_up_next() {
  const Items& items = backlog_.front();
  const std::size_t count = std::min(items.words.size() - taken_, kMostOffersInATurn);
  std::vector<std::string> tokens;
  for (std::size_t number = 0; number < count; ++number) tokens.push_back(token_of(items.first + taken_ + number));
  is_paused_ = true;
  look_up(std::move(tokens), [this, count](const lifecycle::History* history) {
    for (std::size_t number = 0; number < count; ++number) offer_next(history);
    is_paused_ = false;
    take_in();
  });
}

void Batch::offer_next(const lifecycle::History* history) {
  Items& items = backlog_.front();
  const std::uint64_t index = items.first + taken_;
  lifecycle::Offer offer{id(), setup_.spec.record, token_of(index), items.sending.first_at, history};
  Task& task = tasks_[index] = {Payload(std::move(items.words[taken_].data))};
  if (taken_ == 0) task.slot = items.slot;
  if (!items.stdio.empty()) task.stdio = {std::move(items.stdio[2 * taken_]), std::move(items.stdio[2 * taken_ + 1])};
  if (services_.jobs.find_by_token(offer.token)) task.stdio.clear();
  if (++taken_ == items.words.size()) {
    backlog_.pop_front();
    taken_ = 0;
  }
  if (makes_calls()) {
    offer.executor = lifecycle::Executor::worker;
  } else {
    offer.record.command =
        shell_words(terms_.command->fill({task.word.view(), index + 1}, kLongestShownCommand), kLongestShownCommand);
  }
  // Captured output needs no descriptors, but room, which is asked for in the same way.
  offer.streams = task.stdio.empty() ? lifecycle::Streams::on_demand : lifecycle::Streams::ready_once;
  offer.may_go_ahead = may_go_ahead(task);
  offer.index = index;
  offer.client = caller().process.pid();
  if (!is_sealed_) tell(std::move(offer));
}

// The keeper adds a variable to such an item, which it cannot do to words that come in a file.
bool Batch::may_go_ahead(const Task& task) const {
  if (task.stdio.empty() || makes_calls() || terms_.command->uses_slot()) return false;
  const std::size_t size = terms_.command->cost_of(task.word.view()) + setup_.spec.program->context.env.joined.size();
  return size <= kMostBytesOnALoop / 2;
}

void Batch::await_reader() {
  if (awaits_reader_) return;
  awaits_reader_ = true;
  call_->after_flush(while_open([this](bool has_arrived) {
    if (!has_arrived) return;
    awaits_reader_ = false;
    for (auto& [index, task] : tasks_) {
      if (task.asked && setup_.stdio == Stdio::captured) on(lifecycle::AskForStreams{*task.asked, index});
    }
    take_in();
  }));
}

// The lowest that is free. The scheduler admits no more items than the batch's share, so none is above that.
void Batch::give_slot(Task& task) {
  if (task.slot || makes_calls() || !terms_.command->uses_slot()) return;
  unsigned slot = 1;
  for (auto taken = taken_slots_.lower_bound(1); taken != taken_slots_.end() && *taken == slot; ++taken) ++slot;
  taken_slots_.insert(slot);
  task.slot = slot;
}

void Batch::on(const lifecycle::AskForStreams& ask) {
  Task& task = tasks_.at(ask.index);
  task.asked = ask.job;
  if (setup_.stdio == Stdio::attached) {
    const lifecycle::Job* job = services_.jobs.find(ask.job);
    const bool spool = job != nullptr && job->record.terms->replayable;
    give_slot(task);
    return call_->stream(api::Batch::Out{.attach = ask.index, .spool = spool, .slot = task.slot});
  }
  if (is_reader_behind()) return await_reader();
  task.asked.reset();
  tell(lifecycle::StreamsCame{ask.job});
}

void Batch::attach(std::uint64_t index, os::SharedFds stdio) {
  const auto task = tasks_.find(index);
  if (task == tasks_.end() || !task->second.asked || setup_.stdio != Stdio::attached) return;
  const JobId job = *task->second.asked;
  task->second.asked.reset();
  if (stdio.empty()) return tell(lifecycle::Declined{job});
  task->second.stdio = std::move(stdio);
  tell(lifecycle::StreamsCame{job});
}

CallInput Batch::input_for(const lifecycle::Job& job) const { return {tasks_.at(job.run_state->index).word}; }

Result<Command> Batch::command_for(const lifecycle::Job& job) {
  // A reload may have taken the caller off the pool's allow list, or closed the pool to sandboxes. Items that run may
  // finish.
  const PoolSpec& pool = job.pool->spec();
  auto fault = is_allowed(caller().identity, pool) ? check_sandbox(pool) : not_allowed(caller(), pool);
  if (!barred_ && fault) {
    barred_ = std::move(fault);
    is_sealed_ = true;
    tell(lifecycle::Seal{id()});
  }
  if (barred_) return Failure(Error{barred_->message});

  Task& task = tasks_.at(job.run_state->index);
  if (makes_calls()) return fallback_for_call(caller(), job, task.word);
  Command command = make_command(task.stdio);
  // We keep no copy that we can ask for again: a pipe's reader sees its end only when all writers have closed it. An
  // item that is ahead may come back unused, and its caller learns of its end from its result.
  if (job.phase != policy::Phase::ahead) task.stdio.clear();
  if (!command.fds.empty() && !no_input_) no_input_ = os::SharedFd(TRY(os::open_dev_null()));
  if (!command.fds.empty()) command.fds.insert(command.fds.begin(), no_input_);
  give_slot(task);
  command.item = {terms_.command, task.word, job.run_state->index + 1, task.slot.value_or(0)};
  return command;
}

void Batch::on(const lifecycle::Deliver& delivered) {
  const Task task = std::move(tasks_.extract(delivered.index).mapped());
  charge_.subtract(bytes_of_word(task.word.size()));
  if (task.slot) taken_slots_.erase(*task.slot);
  const JobId job = delivered.report->record.id;
  const JobResult& result = delivered.report->result;
  if (result.attempts > 0) has_started_an_item_ = true;
  if (result.answer().status != 0 && is_late()) has_missed_deadline_ = true;
  const api::ItemResult item{delivered.index,
                             job,
                             result.ending.outcome,
                             result.answer().status,
                             wording::reason_for(result),
                             take_note(*delivered.report),
                             result.ending.bad_program,
                             result.fallback.has_value(),
                             {},
                             {},
                             was_cut(delivered.output),
                             result.answer().signal,
                             result.started,
                             result.ran};
  // While enough items are in hand, the caller need not wake for each result.
  const auto haste = tasks_.size() > window_ / 2 + 1 ? Outbox::Haste::soon : Outbox::Haste::now;
  call_->stream(api::Batch::Out{.result = item},
                {{"stdout", delivered.output.stdout}, {"stderr", delivered.output.stderr}}, haste);
  confirm_delivery(job);
  announce_window();
  announce_hold();
  take_in();
}

void Batch::on(const lifecycle::CalledOff& called_off) {
  if (!is_released_) call_->stream(api::Batch::Out{.called_off = called_off.reason});
  is_called_off_ = true;
  take_in();
}

void Batch::on(const lifecycle::LastReply& release) {
  is_released_ = true;
  is_sealed_ = true;
  if (release.refusal) {
    call_->fail(fault_for(*release.refusal));
  } else if (barred_) {
    call_->fail(*barred_);
  } else if (has_missed_deadline_) {
    call_->fail(missed_deadline());
  } else {
    call_->reply(api::Batch::Out{.batch = batch_});
  }
  close_when_flushed();
}

}  // namespace bulkhead::server
