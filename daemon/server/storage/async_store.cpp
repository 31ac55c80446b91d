#include "server/storage/async_store.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "os/file.hpp"
#include "os/procfs.hpp"

namespace bulkhead::server {
namespace {

constexpr Duration kLazyDelay = 200ms;
constexpr Duration kRetryPeriod = 1s;
constexpr Duration kScrubPeriod = 1s;

bool is_damage(const Result<>& result) { return !result && result.error().number == store::kDamaged; }

std::string describe_holder(const std::string& path) {
  const auto pid = os::lock_holder(path);
  const auto holder = pid ? os::status_of(*pid) : std::nullopt;
  return holder ? text("{} (pid {})", in_quotes(holder->name), holder->pid) : "another process";
}

}  // namespace

AsyncStore::AsyncStore(event::Loop& loop, std::string state_dir)
    : loop_(loop),
      state_dir_(std::move(state_dir)),
      lazy_timer_(loop, [this] { after_writes([] {}); }),
      tend_timer_(loop, [this] { tend(); }) {}

Result<> AsyncStore::open() {
  const std::string path = store::store_path(state_dir_);
  auto opened = store::Store::open(state_dir_);
  if (opened) {
    store_ = std::move(*opened);
    static_cast<void>(
        store_->transact([this] { return store_->end_open_alerts(wall_now()); }));  // The disk may be full.
  } else if (opened.error().number == store::kTooNew) {
    return fail("cannot use {}: {}; install the newer bulkhead again, or move the file aside", printable(path),
                opened.error().message);
  } else if (opened.error().number == store::kInUse) {
    return Failure(Error{text("the store {} is open in {}", printable(path), describe_holder(path)), store::kInUse});
  } else if (os::exists(path)) {
    give_up(opened.error());
  } else {
    set_health(Failure(opened.error()));  // Making a store can be tried again.
  }
  return {};
}

void AsyncStore::read_now(const Work& work) {
  if (const auto result = store_ && !needs_restart_ ? work(*store_) : Result<>(); !result) give_up(result.error());
}

void AsyncStore::write(Urgency urgency, Work work, Done done) {
  enqueue({std::move(work), std::move(done), true, urgency});
}

void AsyncStore::after_writes(os::Task task) {
  enqueue({.done = [task = std::move(task)](const Result<>&) { task(); }, .writes = false});
}

void AsyncStore::set_bounds(const HistorySpec& bounds) {
  bounds_ = bounds;
  tend();
}

void AsyncStore::tend() {
  if (needs_restart_) return;
  write(Urgency::now, [probe = error_.has_value()](store::Store& store) { return probe ? store.probe() : Result<>(); });
}

void AsyncStore::enqueue(Operation operation) {
  const bool lazy = operation.urgency == Urgency::lazy;
  waiting_.push_back(std::move(operation));
  if (lazy) return lazy_timer_.set_no_later_than(clock_now() + kLazyDelay);
  if (!std::exchange(urgent_, true)) loop_.later([this] { ship(); });
}

void AsyncStore::ship() {
  if (busy_ || !std::exchange(urgent_, false)) return;
  const auto group = std::make_shared<Group>(Group{.bounds = bounds_, .scrub = clock_now() >= next_scrub_});
  if (std::ranges::any_of(waiting_, &Operation::writes) && !needs_restart_)
    group->operations = std::exchange(to_retry_, {});
  std::ranges::move(std::exchange(waiting_, {}), std::back_inserter(group->operations));
  busy_ = true;
  if (needs_restart_) {
    for (Operation& operation : group->operations) operation.result = fail("{}", *error_);
    return complete(*group);
  }
  loop_.offload(
      thread_, [this, &shipped = *group] { carry_out(shipped); }, [this, group] { complete(*group); });
}

// On the thread.
void AsyncStore::carry_out(Group& group) {
  const auto commit = [&]() -> Result<> {
    if (!store_) store_ = TRY(store::Store::open(state_dir_));
    return store_->transact([&]() -> Result<> {
      for (const Operation& operation : group.operations) {
        if (operation.writes) TRY(operation.work(*store_));
      }
      group.next_pruning = TRY(store_->prune(group.bounds, wall_now()));
      return {};
    });
  };
  if (std::ranges::any_of(group.operations, &Operation::writes)) group.committed = commit();

  for (Operation& operation : group.operations) {
    if (operation.writes) {
      operation.result = *group.committed;
    } else if (operation.work) {
      operation.result = store_ ? operation.work(*store_) : fail("there is no store");
      if (is_damage(operation.result)) group.committed = operation.result;
    }
  }
  if (!store_ || !group.committed || is_damage(*group.committed)) return;
  // Moving the log into the store also frees its space, which may be what a failed commit lacked.
  group.scrub = group.scrub && (store_->needs_scrubbing() || !*group.committed);
  if (group.scrub) static_cast<void>(store_->scrub());
  group.needs_scrubbing = store_->needs_scrubbing();
}

void AsyncStore::complete(Group& group) {
  if (group.committed) {
    set_health(*group.committed);
    const Instant now = clock_now();
    if (group.scrub) next_scrub_ = now + kScrubPeriod;
    if (group.needs_scrubbing) tend_timer_.set_no_later_than(next_scrub_);
    if (group.next_pruning) tend_timer_.set_no_later_than(now + (*group.next_pruning - wall_now()));
  }
  for (Operation& operation : group.operations) {
    if (!operation.result && operation.urgency == Urgency::insistent) {
      to_retry_.push_back(std::move(operation));
    } else if (operation.done) {
      operation.done(operation.result ? operation.result
                                      : fail("{}", error_.value_or(operation.result.error().message)));
    }
  }
  busy_ = false;
  if (urgent_) loop_.later([this] { ship(); });
}

void AsyncStore::set_health(const Result<>& result) {
  if (result) return set_error(std::nullopt);
  if (is_damage(result)) return give_up(result.error());
  tend_timer_.set_no_later_than(clock_now() + kRetryPeriod);
  set_error(text("cannot write the store {}: {}", printable(store::store_path(state_dir_)), result.error().message));
}

void AsyncStore::give_up(const Error& error) {
  const std::string path = printable(store::store_path(state_dir_));
  needs_restart_ = true;
  if (error.number != store::kDamaged) {
    return set_error(text("the store {} cannot be read ({}); mend that, and restart bulkheadd", path, error.message));
  }
  set_error(
      text("the store {} is damaged ({}), and has been left as it is. To go on with an empty one, "
           "move it, its -wal file and the folder output aside, and restart bulkheadd",
           path, error.message));
}

void AsyncStore::set_error(std::optional<std::string> error) {
  const bool changes = error_.has_value() != error.has_value();
  error_ = std::move(error);
  if (changes && on_health_change_) on_health_change_();
}

void AsyncStore::close() {
  thread_.wait();
  if (store_ && !needs_restart_)
    static_cast<void>(store_->scrub());  // Failing that, the log is still part of the store.
  store_.reset();
}

}  // namespace bulkhead::server
