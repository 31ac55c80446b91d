#pragma once

#include <map>
#include <unordered_map>
#include <utility>

#include "common/base/arena.hpp"
#include "common/base/sorted_list.hpp"
#include "core/lifecycle/job.hpp"

namespace bulkhead::lifecycle {

// The one owner of jobs, from their admission until their outcome is in the store.
class JobTable {
  struct ByItsId {
    static JobId id_of(JobId id) { return id; }
    static JobId id_of(const Job* job) { return job->id(); }
    bool operator()(const auto& left, const auto& right) const { return id_of(left) < id_of(right); }
  };

 public:
  using List = SortedList<Job*, ByItsId>;

  JobTable() = default;
  JobTable(const JobTable&) = delete;
  JobTable& operator=(const JobTable&) = delete;
  ~JobTable();

  // A new job is filled in, and then added or discarded.
  [[nodiscard]] Job& make() { return arena_.make(); }
  void add(Job& job);
  void discard(Job& job) { arena_.destroy(job); }

  // A key names an unfinished job.
  void release_key(const Job& job);

  // Effects may still point to a removed job, so it lasts until `sweep`.
  void remove(Job& job);
  void sweep();

  [[nodiscard]] const Job* find(JobId id) const;
  [[nodiscard]] Job* find(JobId id) { return const_cast<Job*>(std::as_const(*this).find(id)); }
  [[nodiscard]] std::optional<JobId> find_by_token(std::string_view token) const;
  [[nodiscard]] Job* find_by_key(Uid user, std::string_view key);
  [[nodiscard]] const List& all() const { return jobs_; }

  // Whether a job whose token starts so waits for its client to come back.
  [[nodiscard]] bool has_unclaimed(std::string_view token_prefix) const;
  void set_unclaimed(Job& job, bool is_unclaimed);
  [[nodiscard]] std::vector<Job*> unclaimed() const;

  // The unfinished jobs that a request owns or watches. Nothing for a request that has been closed.
  [[nodiscard]] const policy::JobSet* pending_of(RequestId request) const;
  void list_request(const policy::Wait& request) { pending_[request.id] = &request.pending; }
  void unlist_request(RequestId request) { pending_.erase(request); }

  // The memory that the user's jobs take for `after`. The rest of a queued job is bounded by its queue.
  [[nodiscard]] std::size_t bytes_of(Uid user) const;

 private:
  struct Common {
    SharedText pool;
    SharedText user_name;
    Shared<Terms> terms;
  };

  void share_with_earlier(JobRecord& record);

  Arena<Job> arena_;
  List jobs_;
  std::unordered_map<std::string_view, Job*> by_token_;
  std::map<std::pair<Uid, std::string_view>, Job*> by_key_;
  std::map<std::pair<std::string_view, JobId>, Job*> unclaimed_;
  std::unordered_map<RequestId, const policy::JobSet*> pending_;
  std::unordered_map<Uid, std::size_t> orderings_;
  std::map<std::pair<Uid, std::string>, Common> common_;  // Of each user's last detached job in each pool.
  std::vector<Job*> removed_;
};

}  // namespace bulkhead::lifecycle
