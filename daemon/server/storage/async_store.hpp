#pragma once

#include <deque>

#include "event/loop.hpp"
#include "store/store.hpp"

namespace bulkhead::server {

// The store, off the loop. Whatever is asked while one commit is under way shares the next.
// Callbacks run on the loop, in order, and a read sees every write that was asked for before it.
class AsyncStore {
 public:
  using Work = std::function<Result<>(store::Store&)>;
  using Done = std::function<void(const Result<>&)>;

  enum class Urgency {
    now,        // Someone waits for it.
    insistent,  // As `now`, but it is tried again until it succeeds, and only then is it done.
    lazy,       // It may wait a moment for company.
  };

  AsyncStore(event::Loop& loop, std::string state_dir);

  // Fails for a store of a later release, and with store::kInUse while another process has it. Any other trouble shows
  // in `error`, and the daemon carries on.
  Result<> open();

  // Runs `work` on this thread. Only for the start, before anything else has been asked.
  void read_now(const Work& work);

  void write(Urgency urgency, Work work, Done done = nullptr);

  template <class T>
  void read(std::function<Result<T>(store::Store&)> work, std::function<void(Result<T>)> done) {
    const auto found = std::make_shared<T>();
    enqueue(
        {.work = [found, work = std::move(work)](store::Store& store) -> Result<> {
           *found = TRY(work(store));
           return {};
         },
         .done = [found, done = std::move(done)](
                     const Result<>& result) { done(result ? Result<T>(std::move(*found)) : Failure(result.error())); },
         .writes = false});
  }

  // Runs `task` when the writes so far are on disk, or have failed.
  void after_writes(os::Task task);

  void set_bounds(const HistorySpec& bounds);
  void on_health_change(os::Task task) { on_health_change_ = std::move(task); }

  // Why the store cannot be written, and how to go on.
  [[nodiscard]] const std::optional<std::string>& error() const { return error_; }
  [[nodiscard]] bool needs_restart() const { return needs_restart_; }

  // Blocks, and leaves the store in one file.
  void close();

 private:
  struct Operation {
    Work work;
    Done done;
    bool writes = true;
    Urgency urgency = Urgency::now;
    Result<> result = {};
  };

  // What goes to the thread and comes back.
  struct Group {
    std::vector<Operation> operations;
    HistorySpec bounds;
    bool scrub = false;
    std::optional<Result<>> committed;
    std::optional<WallTime> next_pruning;
    bool needs_scrubbing = false;
  };

  void enqueue(Operation operation);
  void ship();
  void carry_out(Group& group);
  void complete(Group& group);
  void set_health(const Result<>& result);
  void give_up(const Error& error);
  void set_error(std::optional<std::string> error);
  void tend();

  event::Loop& loop_;
  std::string state_dir_;
  HistorySpec bounds_;
  std::vector<Operation> waiting_;
  std::vector<Operation> to_retry_;
  bool urgent_ = false;
  bool busy_ = false;
  bool needs_restart_ = false;  // The store holds jobs, which only a start takes over.
  std::optional<std::string> error_;
  os::Task on_health_change_;
  Instant next_scrub_;
  event::Timer lazy_timer_;
  event::Timer tend_timer_;  // For retries, pruning and scrubbing.

  std::optional<store::Store> store_;  // Only `thread_` touches it while `busy_`.
  os::Background thread_{"store"};
};

}  // namespace bulkhead::server
