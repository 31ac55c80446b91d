#pragma once

#include "bulkheadd/handlers/requester.hpp"

namespace bulkhead::server {

// A caller who stays for their jobs, in a run or a batch. The jobs end when the caller goes.
class Session : public Requester {
 public:
  // How the jobs get stdin, stdout and stderr.
  enum class Stdio {
    captured,  // From the request, and into the reply.
    fixed,     // The request's descriptors, which serve one attempt only.
    attached,  // The caller passes descriptors for each attempt.
    in_place,  // The caller makes the process for each attempt.
  };

  struct Setup {
    JobSpec spec;
    Stdio stdio = Stdio::captured;
    os::SharedFd folder = {};
    std::optional<Duration> deadline = {};
    bool keeps_setuid = false;  // Whatever the pool says, as a job in place does.
    os::Task on_destroy = {};
  };

  Session(const JobServices& services, RpcCallPtr call, Setup setup);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() override;

  virtual void signal(int signal);

  // The descriptors that were asked for. Without any, the attempt is called off.
  virtual void attach(std::uint64_t index, os::SharedFds stdio) = 0;
  [[nodiscard]] virtual std::size_t fds_for_each_job() const = 0;

  // Whether its token may be used by a request that comes now. One whose caller has hung up is closed.
  [[nodiscard]] bool gives_way();

 protected:
  using Requester::on;
  void on(const lifecycle::Remark& remark) final;

  // As Requester::nest, after which the pool is known.
  template <class Next>
  void nest(Next next) {
    Requester::nest([this, next] {
      settle_pool();
      next();
    });
  }

  // Only for a token that may have been sent before. If the store cannot be read, the keeper still has every result
  // that a client did not get.
  void look_up(std::vector<std::string> tokens, std::function<void(const lifecycle::History*)> next);

  // As PoolRules::check.
  [[nodiscard]] std::optional<protocol::Fault> check_pool() const;

  // For each launch: a request that was sent again has skipped `check_pool`, and a reload may have changed its answer.
  [[nodiscard]] std::optional<protocol::Fault> check_sandbox(const PoolSpec& pool) const;

  // What bulkhead has to add to a job's result, unless the caller has been told that already.
  [[nodiscard]] std::optional<std::string> take_note(const FinishedJob& job);

  [[nodiscard]] Command make_command(os::SharedFds fds) const;
  [[nodiscard]] bool was_cut(const lifecycle::Output& output) const {
    return output.is_cut && setup_.stdio == Stdio::captured;
  }

  // Tells the lifecycle when the job's result, which has just been sent, is with the kernel.
  void confirm_delivery(JobId job);

  // After the last reply.
  void close_when_flushed();

  Setup setup_;
  bool spool_ = false;  // The caller must be able to give another attempt the same input.
  bool is_answered_ = false;

 private:
  void settle_pool();
  [[nodiscard]] bool spawns_callers_command() const;

  std::map<JobId, std::string> remarks_;  // Those that the caller has got on jobs that still run.
};

}  // namespace bulkhead::server
