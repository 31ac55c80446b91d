// The daemon's methods for detached jobs, carried out on a cluster.
#pragma once

#include <thread>

#include "cluster/jetstream/cluster.hpp"
#include "common/base/units.hpp"
#include "common/protocol/api.hpp"

namespace bulkhead::cluster {

// An error's number is the negative of an exit status, where that is not 125.
class Jobs {
 public:
  using Piece = api::Logs::Out;

  // `deadline` is when `wait` gives up.
  Jobs(Cluster cluster, std::string user, Uid uid, Instant deadline)
      : cluster_(std::move(cluster)), user_(std::move(user)), uid_(uid), deadline_(deadline) {}

  Result<api::Submit::Out> submit(api::Submit::In request);  // submit.cpp
  Result<api::JobReply> show(api::OneJob request);
  Result<api::OneJob> latest(api::Nothing request);
  Result<api::JobsReply> wait(const api::WaitAll::In& request);
  Result<api::JobReply> cancel(api::OneJob request);
  Result<api::CancelAll::Out> cancel_all(const api::OnePool& request);
  Result<api::List::Out> list(const api::List::In& request);  // list.cpp

  // Returns the last piece, and hands the others to `stream`. logs.cpp
  Result<Piece> logs(const api::Logs::In& request, const std::function<void(const Piece&)>& stream);

  // What is to be said on stderr when the command has printed all else.
  [[nodiscard]] const std::optional<std::string>& last_word() const { return last_word_; }

 private:
  Result<std::optional<Version>> look_up(JobId id);
  Result<Version> find(JobId id);  // Fails with ESRCH if there is none.
  Result<Version> settled(Version version, const std::optional<std::string>& cancelled_by = std::nullopt);
  Result<std::string> choose_pool(const std::optional<std::string>& named);
  Result<> check_room(const std::string& pool);
  Result<std::optional<api::Submit::Out>> claim_key(Order& order);
  Result<> give_up_on(State unqueued);
  Result<std::vector<api::Job>> gather(const api::List::In& request);

  Cluster cluster_;
  std::string user_;
  Uid uid_;
  Instant deadline_;
  std::vector<api::Job> listing_;
  std::optional<std::string> last_word_;
};

// Tries again while servers restart or elect a leader.
template <class Attempt>
auto patiently(const Attempt& attempt, Instant deadline = kNever) -> decltype(attempt()) {
  constexpr Duration kPatience = 30s;
  for (const Instant start = clock_now();; std::this_thread::sleep_for(100ms)) {
    auto result = attempt();
    if (result || !may_pass(result.error())) return result;
    if (clock_now() >= deadline) {
      return Failure(Error{"gave up waiting while " + result.error().message, -exit_status::kTimedOut});
    }
    if (clock_now() - start >= kPatience) return fail("for {}, {}", format_duration(kPatience), result.error().message);
  }
}

}  // namespace bulkhead::cluster
