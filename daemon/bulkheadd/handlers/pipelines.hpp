// Keeps shell pipelines of bulkhead's commands from deadlocking for want of slots.
//
// A *stage* is a request whose caller has named the pipes that it reads and writes. The stages that write a pipe are
// one *side* of it, and those that read it the other. A side *starves* if one of its jobs waits for a slot and none
// works. A job elsewhere in the pipeline may then be blocked on that side while it holds the very slot. So it waits for
// the side's jobs as a parent does, which lends its slot. That *loan* lasts as long as the side and the lender.
//
// Jobs on one side of a pipe, as under xargs, never lend to each other, so they pass no limit.
#pragma once

#include <array>
#include <variant>

#include "bulkheadd/handlers/requester.hpp"

namespace bulkhead::server {

class Pipelines {
 public:
  // Who holds the pipes. By a token, it is the jobs of that run or batch, which can block on them and so may lend. By a
  // connection, it is only the caller, for whatever request it has under way.
  using Holder = std::variant<std::string, const Caller*>;

  struct Ends {
    Uid user = 0;
    std::vector<std::uint64_t> reads;
    std::optional<std::uint64_t> writes;
  };

  explicit Pipelines(const JobServices& services)
      : services_(services), timer_(services.loop, [this] { review_due_pipes(); }) {}

  // Adds to the pipes of the holder. `request` is that of a token.
  void join(const Holder& holder, lifecycle::RequestId request, const Ends& ends);
  void leave(const Holder& holder);

  // The caller's batch may have queued further items, which get a lent slot without delay.
  void note_progress(const Caller& caller);

 private:
  using PipeId = std::pair<Uid, std::uint64_t>;
  enum Direction : unsigned char { kWriters, kReaders };

  struct Stage {
    lifecycle::RequestId request = 0;
    std::set<std::pair<PipeId, Direction>> ends;
  };

  struct Loan {
    lifecycle::RequestId wait = 0;
    JobId lender = 0;
    unsigned attempt = 0;
  };

  struct Side {
    std::set<Holder> stages;
    std::vector<Loan> loans;
    JobId starving = 0;  // The first of its jobs that waited at the last review, if none worked.
    Instant next_loan_at;
  };

  struct Pipe {
    std::array<Side, 2> sides;  // By Direction.
    Instant review_at = kNever;
  };

  [[nodiscard]] const policy::JobSet* jobs_of(const Holder& holder) const;
  [[nodiscard]] std::vector<Holder> stages_around(const PipeId& pipe, Direction direction) const;
  [[nodiscard]] const policy::Job* find_lender(const PipeId& pipe, Direction direction,
                                               const policy::Job& queued) const;
  void review_by(const PipeId& id, Instant when);
  void review_due_pipes();
  void review(const PipeId& id);
  void review_side(const PipeId& id, Direction direction);
  void end_spent_loans(Side& side);

  const JobServices& services_;
  std::map<Holder, Stage> stages_;
  std::map<PipeId, Pipe> pipes_;
  std::set<std::pair<Instant, PipeId>> reviews_;
  event::Timer timer_;
};

}  // namespace bulkhead::server
