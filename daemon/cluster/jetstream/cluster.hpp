// bulkhead's streams and subjects.
#pragma once

#include "cluster/jetstream/register.hpp"
#include "cluster/jetstream/states.hpp"

namespace bulkhead::cluster {

constexpr std::int64_t kDefaultQueueBound = 100'000;

// Whether it can name a host or a pool.
bool is_name(std::string_view word);

// Whether the id is a time, and not a sequence of the history as all were in 0.2.0. See `Cluster::draw_id`.
constexpr bool is_timed(JobId id) { return id >= 1'000'000'000'000; }

// A pool's unfinished jobs.
class Queue {
 public:
  struct Entry {
    Sequence sequence = 0;
    Order order;
  };

  Queue(const Nats& nats, const std::string& pool);

  [[nodiscard]] const Stream& stream() const { return stream_; }
  [[nodiscard]] static std::int64_t bound_in(const StreamInfo& info);

  Result<> make(std::optional<std::int64_t> bound, Duration ack_wait) const;

  // Says what is full, if anything is.
  Result<std::optional<std::string>> check_room() const;
  Result<> add(const Order& order) const;
  Result<std::optional<Entry>> find(JobId id) const;
  // For an order that should be there. It looks again for a second, since a new leader may be behind.
  Result<std::optional<Entry>> find_surely(JobId id) const;
  // Takes a finished job's order out of the queue, by the receipt of its delivery.
  Result<> acknowledge(JobId id, const std::string& receipt) const;

  // In the order of their arrival. Those that no bridge has been given yet have not started.
  Result<std::vector<JobId>> delivered() const;
  Result<> for_each(const std::function<Result<>(const Order&)>& use, Sequence until = UINT64_MAX) const;

 private:
  Nats nats_;
  Stream stream_;
  std::string prefix_;
};

class Cluster {
 public:
  explicit Cluster(Nats nats);

  [[nodiscard]] const Nats& nats() const { return nats_; }
  Result<> make_streams() const;

  [[nodiscard]] Queue queue(const std::string& pool) const { return {nats_, pool}; }
  // A queue is listed as soon as the servers begin to make it, and `is_missing` until they have.
  Result<std::vector<std::string>> pools() const;
  // Clears the head of a queue of orders that its consumer will never deliver again.
  Result<> sweep(const std::string& pool) const;

  // Sets the order's `id` and `drawn_at`.
  Result<> draw_id(Order& order) const;
  void note_latest(const std::string& user, JobId id) const;
  Result<std::optional<JobId>> latest(const std::string& user) const;

  [[nodiscard]] Register job(JobId id) const;
  // Its state is the first of the latest job with this key.
  [[nodiscard]] Register key(const std::string& user, const std::string& key) const;
  Result<> scan_jobs(const std::function<void(Version)>& use) const;
  // Whether a host may have taken this order, at a time whose states a full history has dropped.
  Result<bool> may_have_forgotten(const Order& order, const Receipt& receipt, WallTime delivered) const;

  // Hints, which save others the wait for their next look: that a job has ended or has more output, and that a host
  // should look at a job.
  void announce(JobId id) const;
  Result<Subscription> await_news(JobId id) const;
  void nudge(const std::string& host, JobId id) const;
  Result<Subscription> await_nudges(const std::string& host) const;

  Result<> add_output(JobId id, const LogPiece& piece) const;
  Result<std::optional<Stored>> last_output(JobId id) const;
  Result<std::optional<Stored>> next_output(JobId id, Sequence from) const;

  Result<> report(const HostReport& host) const;
  Result<std::optional<HostReport>> find_host(const std::string& name) const;
  Result<std::vector<HostReport>> hosts() const;

 private:
  Nats nats_;
  Stream history_;
  Stream logs_;
  Stream hosts_;
};

}  // namespace bulkhead::cluster
