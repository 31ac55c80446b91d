#include "bulkheadd/storage/async_store.hpp"

#include <algorithm>

#include "common/base/text.hpp"
#include "common/os/file.hpp"
#include "common/os/procfs.hpp"

namespace bulkhead::server {
namespace {

constexpr Duration kLazyDelay = 200ms;
constexpr Duration kRetryPeriod = 1s;
constexpr Duration kScrubPeriod = 1s;

// A commit of this many takes a few milliseconds, which is as long as the next one has to wait.
constexpr std::size_t kLargestGroup = 256;
constexpr int kMostCallbacksInATurn = 32;
constexpr Duration kLongestTurn = 500us;

template <class T>
std::deque<T> take_group(std::deque<T>& queue) {
  const auto end = queue.begin() + static_cast<std::ptrdiff_t>(std::min(queue.size(), kLargestGroup));
  std::deque<T> group(std::make_move_iterator(queue.begin()), std::make_move_iterator(end));
  queue.erase(queue.begin(), end);
  return group;
}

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
    static_cast<void>(store_->transact([this] { return store_->end_open_alerts(wall_now()); }));
    // Trying again must wait for `set_bounds`, since every commit prunes.
    if (store_->is_full()) set_error(describe_failed_write(store::disk_is_full()));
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
  const Kind kind = urgency == Urgency::insistent ? Kind::insistent_write : Kind::write;
  Operation operation{kind, std::move(work), std::move(done)};
  if (urgency != Urgency::lazy) return enqueue(std::move(operation));
  waiting_.push_back(std::move(operation));
  lazy_timer_.set_no_later_than(clock_now() + kLazyDelay);
}

void AsyncStore::after_writes(os::Task task) {
  enqueue({.kind = Kind::read, .done = [task = std::move(task)](const Result<>&) { task(); }});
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
  waiting_.push_back(std::move(operation));
  if (is_urgent_) return;
  is_urgent_ = true;
  loop_.later([this] { ship(); });
}

// Insistent writes that have failed go first. While they keep failing, every other group is of new operations, whose
// reads are served and whose writes are refused, since none may pass.
void AsyncStore::ship() {
  if (group_ || !is_urgent_) return;
  group_ = StoreGroup{.bounds = bounds_, .scrub = clock_now() >= next_scrub_};
  is_retrying_ = !to_retry_.empty() && !has_retry_failed_ && !needs_restart_;
  has_retry_failed_ = false;
  if (is_retrying_) {
    group_->operations = take_group(to_retry_);
  } else {
    group_->operations = take_group(waiting_);
    if (!to_retry_.empty()) group_->obstacle = to_retry_.front().result.error();
    is_urgent_ = !waiting_.empty();
  }
  if (!needs_restart_) {
    return loop_.offload(
        thread_, [this] { group_->carry_out(store_, state_dir_); }, [this] { complete(); });
  }
  for (Operation& operation : group_->operations) operation.result = fail("{}", *error_);
  complete();
}

void AsyncStore::complete() {
  set_failed_writes_aside();
  // While writes wait to be tried again, a success does not yet mean that new ones are taken.
  if (group_->health && (!*group_->health || to_retry_.empty())) set_health(*group_->health);
  const Instant now = clock_now();
  if (group_->has_scrubbed) next_scrub_ = now + kScrubPeriod;
  if (group_->needs_scrubbing) tend_timer_.set_no_later_than(next_scrub_);
  if (group_->next_pruning) tend_timer_.set_no_later_than(now + (*group_->next_pruning - wall_now()));
  call_back();
}

void AsyncStore::set_failed_writes_aside() {
  std::deque<Operation>& operations = group_->operations;
  const auto is_done = [](const Operation& one) { return one.result || one.kind != Kind::insistent_write; };
  if (std::ranges::all_of(operations, is_done)) return;
  const auto failed = std::stable_partition(operations.begin(), operations.end(), is_done);
  to_retry_.insert(is_retrying_ ? to_retry_.begin() : to_retry_.end(), std::make_move_iterator(failed),
                   std::make_move_iterator(operations.end()));
  operations.erase(failed, operations.end());
  has_retry_failed_ = is_retrying_;
}

void AsyncStore::call_back() {
  std::deque<Operation>& operations = group_->operations;
  const Instant end_of_turn = clock_now() + kLongestTurn;
  for (int count = 0; !operations.empty(); ++count) {
    if (count == kMostCallbacksInATurn || (count > 0 && clock_now() >= end_of_turn)) {
      return loop_.post([this] { call_back(); });
    }
    const Operation& operation = operations.front();
    if (operation.done) operation.done(result_of(operation));
    operations.pop_front();
  }
  group_.reset();
  if (!is_urgent_) return;
  // Without a store, a group is complete as soon as it is shipped, and a long queue would be drained in one turn.
  if (needs_restart_) return loop_.post([this] { ship(); });
  loop_.later([this] { ship(); });
}

Result<> AsyncStore::result_of(const Operation& operation) const {
  if (operation.result) return {};
  if (needs_restart_ || (error_ && !group_->has_store)) return fail("{}", *error_);
  if (operation.kind == Kind::read) return operation.result;
  return fail("{}", describe_failed_write(operation.result.error()));
}

void AsyncStore::set_health(const Result<>& result) {
  if (result) return set_error(std::nullopt);
  if (result.error().number == store::kDamaged) return give_up(result.error());
  tend_timer_.set_no_later_than(clock_now() + kRetryPeriod);
  set_error(describe_failed_write(result.error()));
}

std::string AsyncStore::describe_failed_write(const Error& error) const {
  return text("cannot write the store {}: {}", printable(store::store_path(state_dir_)), error.message);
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
