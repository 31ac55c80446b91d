#pragma once

#include <deque>

#include "model/item_command.hpp"
#include "server/handlers/job_spec.hpp"
#include "server/handlers/orphans.hpp"

namespace bulkhead::server {

// A caller who stays for their jobs: a batch, or a run, which is a batch of one item. The jobs end when the caller
// goes.
class Session : public Sponsor, public std::enable_shared_from_this<Session> {
 public:
  struct Services {
    Engine& engine;
    Orphans& orphans;
    std::function<void(const std::string& token)> forget;
  };

  struct Item {
    std::uint64_t index = 0;
    std::string word;
    os::SharedFds stdio;  // For its next attempt.
    Sending sending;
  };

  // How the jobs get stdin, stdout and stderr.
  enum class Stdio {
    captured,  // From the request, and into the reply.
    fixed,     // The request's descriptors, which serve one attempt only.
    attached,  // The caller passes descriptors for each attempt.
  };

  struct Setup {
    JobSpec order;
    Stdio stdio = Stdio::captured;
    std::string input = {};
    os::SharedFd folder = {};
    std::optional<policy::BatchTerms> batch = {};
    ItemCommand item_command = {};  // Of a batch.
  };

  Session(const Services& services, RpcCallPtr call, Setup setup);

  void start();

  // Fails if too many are waiting already.
  [[nodiscard]] bool add(std::vector<Item> items, bool last);
  void attach(std::uint64_t index, os::SharedFds stdio);
  void signal(int signal);

  // Ends the session with an error.
  void abort(const protocol::Fault& fault);

  // The same request came again while the first is being served. It gets the same reply.
  void add_follower(RpcCallPtr call) { followers_.push_back(std::move(call)); }

  [[nodiscard]] bool is_batch() const { return setup_.batch.has_value(); }
  [[nodiscard]] bool takes_items() const { return !input_ended_; }
  [[nodiscard]] std::uint64_t next_index() const { return next_index_; }
  [[nodiscard]] std::size_t fds_for_each_item() const {
    return setup_.stdio != Stdio::attached ? 0 : is_batch() ? 2 : 3;
  }

  void launch(Job& job) override;
  void finished(Job& job, const Receipt& receipt) override;

 private:
  struct Task {
    Item item;
    JobPtr job;
    std::unique_ptr<event::Timer> asked = {};  // It has a slot, and waits for descriptors.
  };

  void begin(std::optional<JobId> parent);
  void take_in();
  void look_up_earlier_runs(std::size_t count);
  void resume_or_admit(Item item, const std::optional<FinishedJob>& stored);
  void take_over(Item item, Orphans::Orphan orphan);
  void admit(Item item);
  void ask_for_stdio(Task& task);
  void deliver(std::uint64_t index, const JobPtr& job, const Receipt& receipt);
  void announce_window();
  void call_off(const Ending& ending);
  void end();
  void forget_if_idle();
  [[nodiscard]] std::string token_of(const Item& item) const;
  [[nodiscard]] Words command_of(const Item& item, std::size_t limit) const;
  [[nodiscard]] bool stop_if_barred();
  [[nodiscard]] bool may_have_run(const Item& item) const {
    return !setup_.order.token.empty() && !item.sending.is_first;
  }

  const Services& services_;
  Engine& engine_;
  RpcCallPtr call_;
  std::vector<RpcCallPtr> followers_;
  Setup setup_;
  std::optional<policy::WaitId> join_;
  std::shared_ptr<Session> self_;  // While the join is open or a job is unfinished.

  std::deque<Item> backlog_;  // Not yet jobs.
  std::size_t backlog_bytes_ = 0;
  std::map<std::uint64_t, Task> tasks_;
  std::uint64_t next_index_ = 0;
  unsigned window_ = 1;
  unsigned share_ = 0;
  bool spool_ = false;
  bool input_ended_ = false;
  bool waiting_ = false;  // For the store, or for the caller to read.
  bool suspended_ = false;
  bool ended_ = false;

  std::optional<protocol::Fault> barred_;  // It ends with this, once the items that have started are done.
  JobPtr run_result_;
  Receipt run_receipt_;
};

}  // namespace bulkhead::server
