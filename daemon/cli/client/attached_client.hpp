#pragma once

#include <poll.h>

#include "cli/client/connection.hpp"

namespace bulkhead::client {

// Stays with a run or a batch until its last reply: passes signals on, and sends it again after a restart of the
// daemon.
class AttachedClient {
 public:
  AttachedClient(Connection connection, std::string token)
      : connection_(std::move(connection)), token_(std::move(token)) {}
  AttachedClient(const AttachedClient&) = delete;
  AttachedClient& operator=(const AttachedClient&) = delete;
  virtual ~AttachedClient() = default;

  // Hangs up before it returns, which cancels whatever an error has left running.
  Result<int> attend();

 protected:
  // `first_sent` is given when it is sent again.
  virtual void send_request(std::optional<WallTime> first_sent) = 0;

  // Calls do not outlive their daemon. Nor are they signalled: a hang-up ends them, and lets their workers live.
  [[nodiscard]] virtual bool makes_calls() const { return false; }

  // The exit status, after the last reply.
  virtual Result<std::optional<int>> on_reply(const protocol::Reply& reply) = 0;

  // A line for stderr that has come between the replies.
  virtual void on_remark(const std::string& line) = 0;

  // Adds what else to wait for, and returns for how long at most.
  virtual Result<std::optional<Duration>> prepare(std::vector<pollfd>& fds) = 0;
  virtual Result<> on_ready(std::span<const pollfd> fds) = 0;

  // Whether a child of this process is the job, and has dealt with the signal.
  virtual bool deliver_in_place(int /*signal*/) { return false; }

  // Such a job needs no daemon while it runs, so we wait for one as long.
  [[nodiscard]] virtual bool has_job_in_place() const { return false; }

  // Has the daemon know at once that the job is not to be tried again.
  void tell_interruption(int signal);

  // Stops this process, and has the daemon know that of the jobs until it is continued.
  void suspend(int signal);

  template <class Method>
  void tell(const typename Method::In& request, os::SharedFds fds = {}) {
    connection_.channel().send(protocol::request_message<Method>(request, protocol::Replies::none), std::move(fds));
  }

  template <class Method>
  void ask(const typename Method::In& request, os::SharedFds fds) {
    connection_.channel().send(protocol::request_message<Method>(request, protocol::Replies::many_and_remarks),
                               std::move(fds));
  }

  [[nodiscard]] bool is_connected() const { return connection_.is_open(); }
  [[nodiscard]] const std::string& token() const { return token_; }

  // The last signal passed on to the daemon that ends most programs.
  [[nodiscard]] std::optional<int> interruption() const { return interruption_; }

 private:
  Result<int> converse();
  Result<> pass_on_signals();
  Result<> reconnect();

  Connection connection_;
  std::string token_;
  Instant first_sent_ = clock_now();
  std::optional<int> interruption_;
  Instant heed_by_ = kNever;  // The daemon must have read the interruption by then.
  bool interruption_is_due_ = false;
};

}  // namespace bulkhead::client
