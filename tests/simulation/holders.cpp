#include "holders.hpp"

namespace bulkhead::simulation {

void Holders::start(Request request) {
  const WorkId work = work_of(request.record);
  holders_[work] = {std::move(request)};
  later(work, time_.latency(), [this](Holder& holder) { connect(holder); });
}

void Holders::later(WorkId work, Duration delay, std::function<void(Holder&)> act) {
  time_.after(delay, [this, work, act = std::move(act)] {
    if (holders_.contains(work)) act(holders_.at(work));
  });
}

void Holders::set_daemon(Daemon* daemon) {
  daemon_ = daemon;
  for (auto& [work, holder] : holders_) {
    holder.request = 0;
    later(work, time_.latency(), [this](Holder& returning) { connect(returning); });
  }
}

void Holders::connect(Holder& holder) {
  if (daemon_ == nullptr || holder.request != 0) return;
  const WorkId work = work_of(holder.record);
  if (holder.has_released) {
    daemon_->tell(lifecycle::ReturnLease{*holder.lease});
    return end(work, false);
  }
  if (!holder.lease && daemon_->lifecycle().pools().find(holder.record.pool) == nullptr) return end(work, false);
  holder.request = ++last_request_;
  daemon_->tell(lifecycle::Open{holder.request});
  if (holder.parent) daemon_->tell(lifecycle::Nest{holder.request, *holder.parent});
  if (holder.lease) {
    ++tally_[Feat::resumed_lease];
    daemon_->tell(lifecycle::ResumeLease{holder.request, *holder.lease});
  } else {
    daemon_->tell(
        lifecycle::Offer{.request = holder.request, .record = holder.record, .executor = lifecycle::Executor::caller});
  }
  daemon_->tell(lifecycle::Seal{holder.request});
}

void Holders::on_reply(const lifecycle::ForRequest& reply) {
  const auto entry = std::ranges::find(holders_, reply.request, [](const auto& one) { return one.second.request; });
  if (entry == holders_.end()) return;
  if (const auto* leased = std::get_if<lifecycle::Leased>(&reply.what)) {
    entry->second.slots = daemon_->lifecycle().jobs().find(leased->job)->slots_held();
  }
  Instant& when = entry->second.last_reply;
  when = std::max(when, time_.now() + time_.latency());
  later(entry->first, when - time_.now(), [this, reply](Holder& holder) {
    if (holder.request != reply.request) return;
    const WorkId work = work_of(holder.record);
    if (const auto* leased = std::get_if<lifecycle::Leased>(&reply.what); leased != nullptr && !holder.lease) {
      holder.lease = leased->job;
      work_with(holder);
    }
    if (const auto* release = std::get_if<lifecycle::LastReply>(&reply.what)) {
      expect(!holder.lease || holder.has_released, "that only its holder ends a lease", work);
      end(work, !release->refusal);
    }
  });
}

void Holders::work_with(Holder& holder) {
  const WorkId work = work_of(holder.record);
  ++tally_[Feat::lease];
  oracle_.started(work, false, {.slots = holder.slots});
  const auto finish = [this, work] { later(work, time_.a_while(), [this](Holder& done) { release(done); }); };
  std::optional<JobRecord> further = want_more_(work);
  if (!further) return finish();
  oracle_.waits(work);
  start({std::move(*further), holder.lease, [this, work, finish](bool has_slot) {
           if (has_slot && holders_.contains(work)) oracle_.goes_on(work);
           finish();
         }});
}

void Holders::release(Holder& holder) {
  const bool has_failed = time_.one_in(3);
  holder.has_released = true;
  oracle_.ended(work_of(holder.record), Ending::exited(has_failed ? 1 : 0));
  if (holder.request != 0) daemon_->tell(lifecycle::ReturnLease{*holder.lease, has_failed});
}

void Holders::end(WorkId work, bool parent_has_slot) {
  const Holder holder = std::move(holders_.extract(work).mapped());
  if (holder.request != 0) daemon_->tell(lifecycle::Close{holder.request});
  if (holder.go_on) holder.go_on(parent_has_slot);
}

// The leases that it was waiting for may be other threads', and go on.
void Holders::kill(WorkId work) {
  const Holder& holder = holders_.at(work);
  if (holder.lease && !holder.has_released) oracle_.ended(work, Ending::hung_up());
  end(work, false);
}

void Holders::kill_one() {
  if (!holders_.empty()) kill(std::next(holders_.begin(), time_.below(holders_.size()))->first);
}

void Holders::kill_all() {
  while (!holders_.empty()) kill(holders_.begin()->first);
}

void Holders::kill_those_of(JobId parent) {
  const auto child = std::ranges::find(holders_, parent, [](const auto& one) { return one.second.parent; });
  if (child != holders_.end()) kill(child->first);
}

}  // namespace bulkhead::simulation
