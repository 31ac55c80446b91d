#include "bulkheadd/dispatch/dispatcher.hpp"

#include "common/base/overloaded.hpp"
#include "common/base/text.hpp"
#include "common/os/file.hpp"

namespace bulkhead::server {
namespace {

// Other pools' callers and jobs may share the daemon's CPU, so a backlog must leave them that and not only the loop.
constexpr Duration kBacklogPause = 1ms;

lifecycle::Now now() { return {clock_now(), wall_now()}; }

}  // namespace

std::uint64_t this_boot() { return checksum(os::read_file("/proc/sys/kernel/random/boot_id").value_or("")); }

Dispatcher::Dispatcher(event::Loop& loop, lifecycle::IdSource& ids, Outlets outlets)
    : outlets_(std::move(outlets)),
      lifecycle_(ids, os::random_number(), this_boot(), now()),
      timer_(loop, [this] { has_news_ = true; }),
      backlog_timer_(loop, [this] { resume(); }) {
  loop.after_each_callback([this] {
    while (has_news_) run_round();
  });
}

void Dispatcher::tell(lifecycle::Event event) {
  lifecycle_.tell(std::move(event), now());
  has_news_ = true;
}

void Dispatcher::run_round() {
  const Overloaded carry_out{
      [this](std::unique_ptr<lifecycle::StoreEffect>& effect) { outlets_.store(*effect); },
      [this](lifecycle::ExecutorEffect& effect) { outlets_.executors(effect); },
      [this](lifecycle::ForRequest& effect) { outlets_.requests(effect); },
      [this](lifecycle::Notice& notice) { outlets_.notices(notice); },
  };
  while (has_news_) {
    has_news_ = false;
    lifecycle_.advance(now());
    while (auto effect = lifecycle_.next_effect()) std::visit(carry_out, *effect);
  }
  lifecycle_.end_round();
  timer_.set_no_later_than(lifecycle_.deadline());
  if (lifecycle_.has_backlog() && !backlog_timer_.is_set()) backlog_timer_.set_after(kBacklogPause);
  outlets_.after_round();
}

void Dispatcher::resume() {
  lifecycle_.resume(now());
  has_news_ = true;
}

}  // namespace bulkhead::server
