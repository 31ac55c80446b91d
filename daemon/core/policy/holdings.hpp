// What running jobs hold. It counts, and decides nothing.
#pragma once

#include <map>
#include <unordered_map>

#include "core/policy/job.hpp"

namespace bulkhead::policy {

// What concerns all pools. A reload may give an item to another pool while a job holds it.
struct HostHoldings {
  // After a crash, a job that has ended and the one that got its item both count, until the keeper has told.
  std::multimap<ResourceItem, const Job*> items;
  // A child is stopped when its parent ends, but may use the parent's items until its grace is over.
  std::multimap<ResourceItem, const Job*> inherited_items;
  JobSet waiting_claimants;  // Jobs that have lent their slots, and keep memory or items.
  bool has_news_of_items = false;
};

// What a process job that starts now would share with its parent.
std::vector<ResourceItem> items_to_inherit(const Job& job);

class Holdings {
 public:
  struct Totals {
    std::int64_t slots = 0;       // Those that are lent do not count.
    std::int64_t root_slots = 0;  // Those that are lent do, and tokens do not.
    std::int64_t memory = 0;
  };

  explicit Holdings(HostHoldings& host) : host_(host) {}

  // A job is removed while its tokens change, or whether it has lent its slots.
  void add(Job& job) { count(job, +1); }
  void remove(Job& job) { count(job, -1); }

  // For a job that is about to start. The items of its claim must be free.
  [[nodiscard]] Holding assign(const Job& job, const PoolSpec& pool, unsigned slots);

  [[nodiscard]] const Totals& of_all() const { return all_; }
  [[nodiscard]] const Totals& of_waiting() const { return waiting_; }
  [[nodiscard]] const JobSet& claimants() const { return claimants_; }
  [[nodiscard]] const JobSet& builds() const { return builds_; }
  // The job that has claimed it, or once that has ended, a child that still runs with it.
  [[nodiscard]] const Job* holder_of(const ResourceItem& item) const;
  [[nodiscard]] const HostHoldings& host() const { return host_; }

  // The user's largest part of any one thing that the pool has.
  [[nodiscard]] double share_of(Uid user, const PoolSpec& pool, unsigned concurrency) const;

 private:
  struct OfUser {
    Totals totals;
    std::map<std::string, std::int64_t> items;  // By resource.
  };

  void count(Job& job, int change);
  void count_number(unsigned number, int change);
  void count_items(const Job& job, int change);

  HostHoldings& host_;
  Totals all_;
  Totals waiting_;
  std::unordered_map<Uid, OfUser> users_;
  JobSet claimants_;                // Those with memory or items.
  JobSet builds_;                   // Those with a jobserver.
  std::vector<int> numbers_{1};     // How many jobs have each. None may have 0.
  unsigned first_free_number_ = 1;  // None below it is free.
};

}  // namespace bulkhead::policy
