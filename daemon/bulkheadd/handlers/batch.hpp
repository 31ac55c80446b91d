#pragma once

#include <deque>
#include <set>

#include "bulkheadd/handlers/session.hpp"

namespace bulkhead::server {

// Batch: a job or a call for each item. Only a window of them are jobs at a time.
class Batch : public Session {
 public:
  // The items of one message.
  struct Items {
    std::vector<Bytes> words;
    std::size_t bytes = 0;
    std::uint64_t first = 0;
    Sending sending = {};
    os::SharedFds stdio = {};  // None, or two for each.
    bool is_last = false;
    std::optional<unsigned> slot = {};  // The first one had it under an earlier daemon.

    static std::size_t bytes_of(const std::vector<Bytes>& words);
  };

  struct Terms {
    std::shared_ptr<const ItemCommand> command;  // Without it, the items are calls.
    std::optional<unsigned> share;
    bool fail_fast = false;
    bool has_groups = false;                         // NULs part an item into arguments.
    std::function<void(const Caller&)> on_progress;  // Further items may be about to join the queue.
  };

  Batch(const JobServices& services, RpcCallPtr call, Setup setup, Terms terms, Items items);

  void add(Items items);
  void attach(std::uint64_t index, os::SharedFds stdio) override;

  [[nodiscard]] std::size_t fds_for_each_job() const override { return setup_.stdio == Stdio::attached ? 2 : 0; }
  [[nodiscard]] bool takes_items() const { return !has_all_items_; }
  [[nodiscard]] bool has_groups() const { return terms_.has_groups; }
  [[nodiscard]] bool has_backlog() const { return !backlog_.empty(); }
  [[nodiscard]] std::uint64_t next_index() const { return next_index_; }

 private:
  // An item that has been offered, and has no result yet.
  struct Task {
    Payload word;
    os::SharedFds stdio = {};           // For its next attempt.
    std::optional<JobId> asked = {};    // It has a slot, and waits for descriptors or for the caller to read.
    std::optional<unsigned> slot = {};  // For {%}. It keeps it from its first attempt to its result.
  };

  void begin() override;
  using Session::on;
  void on(const lifecycle::BatchOpened& opened) override;
  void on(const lifecycle::AskForStreams& ask) override;
  [[nodiscard]] CallInput input_for(const lifecycle::Job& job) const override;
  Result<Command> command_for(const lifecycle::Job& job) override;
  void on(const lifecycle::Deliver& result) override;
  void on(const lifecycle::CalledOff& called_off) override;
  void on(const lifecycle::LastReply& release) override;

  void announce_window();
  void announce_hold();
  [[nodiscard]] protocol::Fault missed_deadline() const;
  void take_in();
  void look_up_next();
  void offer_next(const lifecycle::History* history);
  void await_reader();
  void give_slot(Task& task);
  [[nodiscard]] bool makes_calls() const { return !terms_.command; }
  [[nodiscard]] bool has_item_tokens() const { return !setup_.spec.token.empty() && !makes_calls(); }
  [[nodiscard]] bool may_go_ahead(const Task& task) const;
  [[nodiscard]] bool may_have_run() const;
  [[nodiscard]] bool has_unclaimed_jobs() const;
  [[nodiscard]] bool is_reader_behind() const;
  [[nodiscard]] std::string token_of(std::uint64_t index) const;

  Terms terms_;
  std::optional<JobId> batch_;
  std::deque<Items> backlog_;
  std::size_t taken_ = 0;  // Of the first in the backlog.
  std::uint64_t next_index_ = 0;
  std::map<std::uint64_t, Task> tasks_;
  std::set<unsigned> taken_slots_;
  os::SharedFd no_input_;
  Budget::Charge charge_;
  unsigned window_ = 1;
  unsigned share_ = 0;
  bool has_all_items_ = false;
  bool is_paused_ = false;  // For the store, or for the next turn.
  bool awaits_reader_ = false;
  bool is_called_off_ = false;
  bool is_sealed_ = false;
  bool is_released_ = false;
  bool has_announced_hold_ = false;
  bool has_started_an_item_ = false;
  bool has_missed_deadline_ = false;
  event::Timer deadline_timer_;
  std::optional<protocol::Fault> barred_;  // It ends with this, once the items that have started are done.
};

}  // namespace bulkhead::server
