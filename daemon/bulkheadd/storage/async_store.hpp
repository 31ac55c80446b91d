#pragma once

#include <deque>

#include "bulkheadd/storage/store_group.hpp"
#include "common/event/loop.hpp"

namespace bulkhead::server {

// The store, off the loop. What is asked while one commit is under way shares the next, up to a bound.
// Writes are applied in the order in which they were asked, and a read sees all that succeeded before it was asked.
// Callbacks run on the loop, a few in each turn, and in order but for those of writes that had to be tried again.
class AsyncStore {
 public:
  using Work = std::function<Result<>(store::Store&)>;
  using Done = std::function<void(const Result<>&)>;

  enum class Urgency {
    now,        // Someone waits for it.
    insistent,  // As `now`, but it may use the ballast, and is tried until it succeeds. No later write passes it.
    lazy,       // It may wait a moment for company.
  };

  AsyncStore(event::Loop& loop, std::string state_dir);

  // Fails for a store of a later release, and with store::kInUse while another process has it. Any other trouble shows
  // in `error`, and the daemon carries on.
  Result<> open();

  // Runs `work` on this thread. Only for the start, before anything else has been asked.
  void read_now(const Work& work);

  // `work` is run again if its commit fails, so it must not use up what it holds.
  void write(Urgency urgency, Work work, Done done = nullptr);

  template <class T>
  void read(std::function<Result<T>(store::Store&)> work, std::function<void(Result<T>)> done) {
    const auto found = std::make_shared<T>();
    enqueue({.kind = Kind::read,
             .work = [found, work = std::move(work)](store::Store& store) -> Result<> {
               *found = TRY(work(store));
               return {};
             },
             .done =
                 [found, done = std::move(done)](const Result<>& result) {
                   done(result ? Result<T>(std::move(*found)) : Failure(result.error()));
                 }});
  }

  // Runs `task` when the writes so far are on disk, or have failed.
  void after_writes(os::Task task);

  void set_bounds(const HistorySpec& bounds);
  void on_health_change(os::Task task) { on_health_change_ = std::move(task); }

  // Why the store cannot be written, and how to go on. On a full disk, insistent writes may succeed all the same.
  [[nodiscard]] const std::optional<std::string>& error() const { return error_; }
  [[nodiscard]] bool needs_restart() const { return needs_restart_; }

  // Blocks, and leaves the store in one file.
  void close();

 private:
  using Operation = StoreGroup::Operation;
  using Kind = StoreGroup::Kind;

  void enqueue(Operation operation);
  void ship();
  void complete();
  void set_failed_writes_aside();
  void call_back();
  [[nodiscard]] Result<> result_of(const Operation& operation) const;
  [[nodiscard]] std::string describe_failed_write(const Error& error) const;
  void set_health(const Result<>& result);
  void give_up(const Error& error);
  void set_error(std::optional<std::string> error);
  void tend();

  event::Loop& loop_;
  std::string state_dir_;
  HistorySpec bounds_;
  std::deque<Operation> waiting_;
  std::deque<Operation> to_retry_;
  bool is_urgent_ = false;    // Someone waits for one of `waiting_`.
  bool is_retrying_ = false;  // `group_` came from `to_retry_`.
  bool has_retry_failed_ = false;
  bool needs_restart_ = false;  // The store holds jobs, which only a start takes over.
  std::optional<std::string> error_;
  os::Task on_health_change_;
  Instant next_scrub_;
  event::Timer lazy_timer_;
  event::Timer tend_timer_;  // For retries, pruning and scrubbing.

  // From `ship` to `complete`, only `thread_` touches these two.
  std::optional<StoreGroup> group_;
  std::optional<store::Store> store_;
  os::Background thread_{"store"};
};

}  // namespace bulkhead::server
