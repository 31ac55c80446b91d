#include <set>

#include "cluster/gateway/jobs.hpp"
#include "common/base/text.hpp"

namespace bulkhead::cluster {
namespace {

constexpr std::size_t kLongestOrder = std::size_t{768} << 10U;  // A server takes 1 MiB by default.
constexpr std::size_t kRoomForAHost = 1024;  // What a hold and an outcome add to a job's state, with short texts.

// The order must fit in a message with any id, and so must each state of its job.
Result<> check_size(Order order, std::size_t longest_message) {
  order.drawn_at = order.id = INT64_MAX;
  const std::size_t limit = std::min(kLongestOrder, longest_message);
  if (const std::size_t size = encode(order).size(); size > limit) {
    return fail("the command and its --stdin take {} as a message, past the cluster's size limit of {}{}",
                format_size(size), format_size(limit), limit < kLongestOrder ? ", the NATS server's max_payload" : "");
  }
  State state = first_state(order);
  while (encode(state).size() + kRoomForAHost > limit) {
    if (abridge(state)) continue;
    return fail("the job's state would not fit the NATS server's max_payload of {}; raise that", format_size(limit));
  }
  return {};
}

// What the key's register holds while the order has the key.
State key_state_of(const Order& order) {
  const Order request{.argv = order.argv,
                      .stdin = order.stdin,
                      .timeout = order.timeout,
                      .queue_timeout = order.queue_timeout,
                      .retries = order.retries};
  State state = first_state(order);
  state.claim = {order.pool, text("{:x}", checksum(encode(request)))};
  // A client of 0.2.0 cannot find the states of such a job. In its own pool, it would queue its command under that id.
  if (is_timed(order.id)) state.job.pool.clear();
  return state;
}

// A client of 0.2.0 leaves no claim.
const std::string& pool_of(const State& key) { return key.claim ? key.claim->pool : key.job.pool; }

bool asks_the_same(const State& one, const State& other) {
  if (one.claim && other.claim) return one.claim == other.claim;
  return pool_of(one) == pool_of(other) && one.job.command == other.job.command && one.retries == other.retries &&
         one.queue_timeout == other.queue_timeout;
}

Result<api::Submit::Out> answer_with_twin(const State& twin, const State& wanted) {
  const api::Job& job = twin.job;
  const std::string holder = text("job {} has the key {} and has not finished", job.id, in_quotes(*wanted.job.key));
  if (pool_of(twin) != pool_of(wanted)) return fail("{}, but it runs in pool '{}'", holder, pool_of(twin));
  if (asks_the_same(twin, wanted)) return api::Submit::Out{job.id};
  return api::Submit::Out{job.id,
                          {text("{}, so nothing was submitted, though its command or options differ: {}", holder,
                                job.command.value_or(""))}};
}

}  // namespace

Result<std::string> Jobs::choose_pool(const std::optional<std::string>& named) {
  const auto look = [&] { return cluster_.pools(); };
  std::vector<std::string> pools = TRY(patiently(look));
  // A script may have started the first bridge just now.
  for (const Instant end = clock_now() + 2s; pools.empty() && clock_now() < end; pools = TRY(patiently(look))) {
    std::this_thread::sleep_for(50ms);
  }
  if (pools.empty()) {
    return fail(
        "there is no pool on the cluster yet; start bulkhead-bridge on a host, or see its log: it can make a pool on a "
        "lone server or while three servers are up, but not on two");
  }
  const std::string all = shorten(join(pools, ", "), 400);
  if (named && std::ranges::count(pools, *named) > 0) return *named;
  if (named) {
    for (const HostReport& host : TRY(patiently([&] { return cluster_.hosts(); }))) {
      const auto pool = std::ranges::find(host.pools, *named, &HostPool::name);
      if (pool == host.pools.end() || !pool->held) continue;
      return fail("pool {} has no queue on the cluster yet; host {} says: {}", in_quotes(*named), printable(host.name),
                  printable(*pool->held));
    }
    const std::string hint = suggestion(*named, std::vector<std::string_view>(pools.begin(), pools.end()));
    return fail("there is no pool {} on the cluster{}", in_quotes(*named), hint.empty() ? "; it has " + all : hint);
  }
  if (pools.size() == 1) return pools.front();
  std::set<std::string> defaults;
  for (const HostReport& host : TRY(patiently([&] { return cluster_.hosts(); }))) {
    if (host.default_pool) defaults.insert(*host.default_pool);
  }
  if (defaults.size() != 1) return fail("name a pool with -p, since the hosts share no default_pool: {}", all);
  return *defaults.begin();
}

Result<> Jobs::check_room(const std::string& pool) {
  const auto full = TRY(patiently([&] { return cluster_.queue(pool).check_room(); }));
  if (!full) return {};
  return Failure(
      Error{text("rejected: the cluster's queue of pool '{}' is full, with {}", pool, *full), -exit_status::kTryAgain});
}

// Ends a job that has a key but is in no queue, so that it cannot run beside the key's next job if its order still
// comes.
Result<> Jobs::give_up_on(State unqueued) {
  unqueued.job.pool = pool_of(unqueued);
  unqueued.claim.reset();
  const auto end = [](State& state) {
    if (state.holds > 0 || is_finished(state)) return false;
    end_as(state, Ending::lost("its order is not in the queue, and another job has taken its key"), wall_now());
    return true;
  };
  TRY(patiently([&] { return cluster_.job(unqueued.job.id).update({0, unqueued}, end); }));
  return {};
}

// Gives the order its key, unless an unfinished job has that. Then it returns the answer that names this twin.
//
// A client takes the key before it queues its order. So where the key's job is nowhere to be found, that client is
// about to queue it, or has died, or the server has lost the order.
Result<std::optional<api::Submit::Out>> Jobs::claim_key(Order& order) {
  constexpr int kLooksForAnOrder = 15;  // About 3 s.
  const Register key = cluster_.key(user_, *order.key);
  const State own = key_state_of(order);
  for (int looks = 0;;) {
    const Version owner = TRY(patiently([&] { return key.read(); })).value_or(Version());
    const api::Job& other = owner.state.job;
    if (other.id == order.id) return std::nullopt;
    if (other.id != 0) {
      const Result<Version> twin = find(other.id);
      const bool is_recent = wall_now() - other.submitted_at < 1min;
      if (twin && !is_finished(twin->state) && !twin->state.cancelled_by)
        return TRY(answer_with_twin(owner.state, own));
      if (twin) {
        TRY(wait({.ids = {other.id}}));
      } else if (twin.error().number != ESRCH) {
        return Failure(twin.error());
      } else if (is_recent && asks_the_same(owner.state, own)) {
        // Both clients queue the same job. Under one id, only one of the two orders runs.
        TRY(check_room(order.pool));
        order.id = other.id;
        order.drawn_at = owner.state.drawn_at;
        return std::nullopt;
      } else if (is_recent && ++looks < kLooksForAnOrder) {
        continue;
      } else {
        TRY(give_up_on(owner.state));
      }
    }
    TRY(check_room(order.pool));
    const auto take_over = [&](State& state) {
      if (state.job.id != other.id) return false;
      state = own;
      return true;
    };
    TRY(patiently([&] { return key.update(owner, take_over); }));
    looks = 0;
  }
}

// The id is drawn first, so an order that is sent again is the same job.
Result<api::Submit::Out> Jobs::submit(api::Submit::In request) {
  if (request.key && (request.key->empty() || request.key->size() > api::kLongestName)) {
    return fail("--key must have 1 to {} bytes", api::kLongestName);
  }
  Order order{.argv = std::move(request.argv),
              .stdin = std::move(request.stdin),
              .timeout = request.timeout,
              .queue_timeout = request.queue_timeout,
              .retries = request.retries.value_or(0),
              .key = request.key,
              .user = user_,
              .uid = uid_,
              .submitted_at = wall_now()};
  order.pool = TRY(choose_pool(request.pool));
  TRY(check_size(order, cluster_.nats().longest_message()));
  TRY(patiently([&] { return cluster_.draw_id(order); }));
  if (!order.key) {
    TRY(check_room(order.pool));
  } else if (auto twin = TRY(claim_key(order))) {
    return std::move(*twin);
  }
  if (const auto added = patiently([&] { return cluster_.queue(order.pool).add(order); }); !added) {
    if (added.error().number == EMSGSIZE)
      return fail("the command and its --stdin are too long: {}", added.error().message);
    return fail("{}; it may have been stored as job {} all the same", added.error().message, order.id);
  }
  cluster_.note_latest(user_, order.id);
  return api::Submit::Out{order.id};
}

}  // namespace bulkhead::cluster
