#include "bulkheadd/handlers/pipelines.hpp"

namespace bulkhead::server {
namespace {

constexpr Duration kReviewPeriod = 100ms;
constexpr Duration kLeastStarvation = 10ms;  // Between two items of a batch, none works for a moment.
constexpr std::size_t kMostReviewsInATurn = 16;
constexpr std::size_t kMostVisited = 256;  // Jobs or stages, in one search.
constexpr std::size_t kMostLendersWeighed = 4096;

// What the jobs of some requests are doing, with all the jobs that they in turn wait for.
class Demand {
 public:
  void add(const policy::JobSet& jobs) {
    for (const policy::Job* job : jobs) {
      if (is_full()) return;
      ++visited_;
      visit(*job);
    }
  }

  [[nodiscard]] bool is_full() const { return visited_ == kMostVisited; }
  [[nodiscard]] bool starves() const { return !queued_.empty() && !works_; }
  // Those that want a slot, to start or to go on after a wait.
  [[nodiscard]] const std::vector<JobId>& queued() const { return queued_; }

 private:
  void visit(const policy::Job& job) {
    if (job.phase == policy::Phase::blocked) return add(job.relations->after);
    const bool is_held = job.relations->held != nullptr && !job.relations->held->is_a_pipe;
    if (job.phase == policy::Phase::ready || is_held) return queued_.push_back(job.id());
    bool waits = false;
    for (const policy::Wait* wait : job.relations->waits) {
      if (wait->is_a_pipe || wait->pending.empty()) continue;
      waits = true;
      add(wait->pending);
    }
    if (job.is_started() && !waits) works_ = true;
  }

  std::vector<JobId> queued_;
  std::size_t visited_ = 0;
  bool works_ = false;
};

// How much good a loan from `job` would do for `queued`. Any loan makes that a needed job, and so lets it take a slot
// that others have lent. Zero means none.
int worth_of_loan(const policy::Job& job, const policy::Job& queued) {
  if (job.phase != policy::Phase::running) return 0;
  if (job.slots_in_use() > 0) return job.pool == queued.pool ? 3 : 2;
  return queued.is_needed() ? 0 : 1;
}

}  // namespace

void Pipelines::join(const Holder& holder, lifecycle::RequestId request, const Ends& ends) {
  Stage& stage = stages_[holder];
  stage.request = request;
  const auto add = [&](std::uint64_t inode, Direction direction) {
    const PipeId id{ends.user, inode};
    if (stage.ends.size() == 2 * api::kMostPipes || !stage.ends.emplace(id, direction).second) return;
    std::array<Side, 2>& sides = pipes_[id].sides;
    sides.at(direction).stages.insert(holder);
    if (!sides[kWriters].stages.empty() && !sides[kReaders].stages.empty()) review_by(id, clock_now());
  };
  if (ends.writes) add(*ends.writes, kWriters);
  for (const std::uint64_t inode : ends.reads) add(inode, kReaders);
}

void Pipelines::leave(const Holder& holder) {
  const auto stage = stages_.extract(holder);
  if (!stage) return;
  for (const auto& [id, direction] : stage.mapped().ends) {
    Pipe& pipe = pipes_.at(id);
    pipe.sides.at(direction).stages.erase(holder);
    end_spent_loans(pipe.sides.at(direction));
    if (!pipe.sides[kWriters].stages.empty() || !pipe.sides[kReaders].stages.empty()) continue;
    reviews_.erase({pipe.review_at, id});
    pipes_.erase(id);
  }
}

void Pipelines::note_progress(const Caller& caller) {
  const auto stage = stages_.find(&caller);
  if (stage == stages_.end()) return;
  for (const auto& [id, direction] : stage->second.ends) {
    if (!pipes_.at(id).sides.at(direction).loans.empty()) review_by(id, clock_now());
  }
}

void Pipelines::review_by(const PipeId& id, Instant when) {
  Instant& review_at = pipes_.at(id).review_at;
  if (review_at <= when) return;
  reviews_.erase({review_at, id});
  review_at = when;
  reviews_.emplace(when, id);
  timer_.set_no_later_than(when);
}

void Pipelines::review_due_pipes() {
  const Instant now = clock_now();
  for (std::size_t count = 0; count < kMostReviewsInATurn; ++count) {
    if (reviews_.empty() || reviews_.begin()->first > now) break;
    review(reviews_.extract(reviews_.begin()).value().second);
  }
  if (!reviews_.empty()) timer_.set_no_later_than(reviews_.begin()->first);
}

// Nothing tells when a job's children come and go, so a pipe is reviewed as long as it has both sides.
void Pipelines::review(const PipeId& id) {
  Pipe& pipe = pipes_.at(id);
  pipe.review_at = kNever;
  review_side(id, kWriters);
  review_side(id, kReaders);
  const bool has_both_sides = std::ranges::none_of(pipe.sides, [](const Side& side) { return side.stages.empty(); });
  const bool has_loans = std::ranges::any_of(pipe.sides, [](const Side& side) { return !side.loans.empty(); });
  if (has_both_sides || has_loans) review_by(id, clock_now() + kReviewPeriod);
}

// One lender is added at a time, so that no more slots are lent than the side needs.
void Pipelines::review_side(const PipeId& id, Direction direction) {
  Side& side = pipes_.at(id).sides.at(direction);
  end_spent_loans(side);
  Demand demand;
  for (auto stage = side.stages.begin(); stage != side.stages.end() && !demand.is_full(); ++stage) {
    if (const policy::JobSet* jobs = jobs_of(*stage)) demand.add(*jobs);
  }

  const Instant now = clock_now();
  const JobId starving = demand.starves() ? demand.queued().front() : 0;
  if (std::exchange(side.starving, starving) != starving) side.next_loan_at = now + kLeastStarvation;
  if (starving != 0 && now >= side.next_loan_at) {
    side.next_loan_at = now + kReviewPeriod;
    if (const policy::Job* lender = find_lender(id, direction, *services_.jobs.find(starving))) {
      const Loan loan{services_.requesters.take_id(), lender->id(), lender->progress->attempts};
      side.loans.push_back(loan);
      services_.inbox.tell(lifecycle::Open{.request = loan.wait, .is_a_pipe = true});
      services_.inbox.tell(lifecycle::Nest{loan.wait, loan.lender});
    }
  }
  if (starving != 0) review_by(id, side.next_loan_at);
  if (demand.queued().empty()) return;
  for (const Loan& loan : side.loans) services_.inbox.tell(lifecycle::Watch{loan.wait, demand.queued()});
}

void Pipelines::end_spent_loans(Side& side) {
  std::erase_if(side.loans, [&](const Loan& loan) {
    const lifecycle::Job* lender = services_.jobs.find(loan.lender);
    const bool runs = lender != nullptr && lender->phase == policy::Phase::running;
    if (runs && lender->progress->attempts == loan.attempt && !side.stages.empty()) return false;
    services_.inbox.tell(lifecycle::Close{loan.wait});
    return true;
  });
}

const policy::JobSet* Pipelines::jobs_of(const Holder& holder) const {
  const auto* caller = std::get_if<const Caller*>(&holder);
  return services_.jobs.pending_of(caller != nullptr ? services_.requesters.latest_of(**caller)
                                                     : stages_.at(holder).request);
}

// The rest of the side's pipeline, the nearest first. Each pipe is crossed once, and only from one side to the other.
std::vector<Pipelines::Holder> Pipelines::stages_around(const PipeId& pipe, Direction direction) const {
  std::vector<Holder> found;
  std::set<PipeId> crossed;
  const auto cross = [&](const PipeId& id, Direction from) {
    if (!crossed.insert(id).second) return;
    for (const Holder& stage : pipes_.at(id).sides.at(from == kWriters ? kReaders : kWriters).stages) {
      if (found.size() == kMostVisited) return;
      if (std::ranges::count(found, stage) == 0) found.push_back(stage);
    }
  };
  cross(pipe, direction);
  for (std::size_t followed = 0; followed < found.size();) {
    for (const auto& [id, from] : stages_.at(found[followed++]).ends) cross(id, from);
  }
  return found;
}

const policy::Job* Pipelines::find_lender(const PipeId& pipe, Direction direction, const policy::Job& queued) const {
  const Side& side = pipes_.at(pipe).sides.at(direction);
  const policy::Job* best = nullptr;
  int best_worth = 0;
  std::size_t visited = 0;
  for (const Holder& stage : stages_around(pipe, direction)) {
    const bool may_lend = std::holds_alternative<std::string>(stage) && !side.stages.contains(stage);
    const policy::JobSet* jobs = may_lend ? jobs_of(stage) : nullptr;
    if (jobs == nullptr) continue;
    for (const policy::Job* job : *jobs) {
      if (++visited > kMostLendersWeighed) return best;
      const int worth = worth_of_loan(*job, queued);
      if (worth <= best_worth || std::ranges::count(side.loans, job->id(), &Loan::lender) > 0) continue;
      best = job;
      best_worth = worth;
    }
  }
  return best;
}

}  // namespace bulkhead::server
