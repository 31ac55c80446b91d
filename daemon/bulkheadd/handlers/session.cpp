#include "bulkheadd/handlers/session.hpp"

#include "common/os/signal.hpp"
#include "core/wording/results.hpp"

namespace bulkhead::server {

Session::Session(const JobServices& services, RpcCallPtr call, Setup setup)
    : Requester(services, std::move(call), deadline_in(setup.deadline, setup.spec.sending.first_at)),
      setup_(std::move(setup)) {}

void Session::settle_pool() {
  if (!setup_.spec.names_pool && parents_pool_) setup_.spec.record.pool = *parents_pool_;
  Terms& terms = setup_.spec.record.terms.edit();
  const policy::Pool* pool = services_.rules.pools.find(setup_.spec.record.pool);
  const bool fallback_follows = pool != nullptr && pool->spec().fallback && pool->spec().fallback->follows_a_start();
  const bool can_spool = setup_.stdio == Stdio::attached || setup_.stdio == Stdio::in_place;
  spool_ = can_spool && (terms.retries > 0 || fallback_follows);
  terms.replayable = spool_ || setup_.stdio == Stdio::captured;
}

Session::~Session() {
  if (setup_.on_destroy) setup_.on_destroy();
}

void Session::signal(int signal) { tell(lifecycle::Signal{id(), signal, os::ends_a_program(signal)}); }

bool Session::gives_way() {
  if (is_answered_) return true;
  if (!call_->has_hung_up()) return false;
  close();
  return true;
}

void Session::look_up(std::vector<std::string> tokens, std::function<void(const lifecycle::History*)> next) {
  services_.finder.find({}, std::move(tokens),
                        while_open([next = std::move(next)](const Result<lifecycle::History>& history) {
                          next(history ? &*history : nullptr);
                        }));
}

bool Session::spawns_callers_command() const {
  return setup_.stdio != Stdio::in_place && setup_.spec.record.kind != JobKind::call;
}

std::optional<protocol::Fault> Session::check_pool() const {
  const JobRecord& record = setup_.spec.record;
  return spawns_callers_command() ? services_.rules.check_spawn(caller(), record)
                                  : services_.rules.check(caller(), record);
}

std::optional<protocol::Fault> Session::check_sandbox(const PoolSpec& pool) const {
  return spawns_callers_command() ? services_.rules.sandboxes.check(caller(), pool) : std::nullopt;
}

void Session::on(const lifecycle::Remark& remark) {
  if (!call_->takes_remarks()) return;
  call_->stream(api::Remark{text("job {}: {}", remark.job, remark.text)});
  remarks_[remark.job] = remark.text;
}

std::optional<std::string> Session::take_note(const FinishedJob& job) {
  const auto told = remarks_.extract(job.record.id);
  auto note = wording::note_for(job.result);
  return told && note == told.mapped() ? std::nullopt : std::move(note);
}

Command Session::make_command(os::SharedFds fds) const {
  const keeper::Stdio stdio = setup_.stdio == Stdio::captured ? keeper::Stdio::captured : keeper::Stdio::passed;
  return {.program = setup_.spec.program,
          .stdio = stdio,
          .fds = std::move(fds),
          .folder = setup_.folder,
          .keeps_setuid = setup_.keeps_setuid};
}

void Session::confirm_delivery(JobId job) {
  call_->after_flush([&inbox = services_.inbox, delivered = lifecycle::Delivered{id(), job}](bool has_arrived) {
    if (has_arrived) inbox.tell(delivered);
  });
}

void Session::close_when_flushed() {
  is_answered_ = true;
  call_->after_flush([&requesters = services_.requesters, id = id()](bool) { requesters.close(id); });
}

}  // namespace bulkhead::server
