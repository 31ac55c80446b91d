#include <set>

#include "base/text.hpp"
#include "cluster/gateway/jobs.hpp"

namespace bulkhead::cluster {
namespace {

constexpr std::size_t kLongestOrder = std::size_t{768} << 10U;  // A server takes 1 MiB by default.

Result<> check_order(const Order& order) {
  if (order.key && (order.key->empty() || order.key->size() > api::kLongestName)) {
    return fail("--key must have 1 to {} bytes", api::kLongestName);
  }
  if (const std::size_t size = encode(order).size(); size > kLongestOrder) {
    return fail("the command and its --stdin take {} as a message, past the cluster's size limit of {}",
                format_size(size), format_size(kLongestOrder));
  }
  return {};
}

}  // namespace

Result<std::string> Jobs::choose_pool(const std::optional<std::string>& named) {
  const auto look = [&] { return cluster_.pools(); };
  std::vector<std::string> pools = TRY(patiently(look));
  // A script may have started the first bridge just now.
  for (const Instant end = clock_now() + 2s; pools.empty() && clock_now() < end; pools = TRY(patiently(look))) {
    std::this_thread::sleep_for(50ms);
  }
  if (pools.empty()) return fail("there is no pool on the cluster yet; start bulkhead-bridge on a host");
  const std::string all = shorten(join(pools, ", "), 400);
  if (named && std::ranges::count(pools, *named) > 0) return *named;
  if (named) {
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

// Returns the unfinished job with the order's key, or else gives the key to the order.
Result<std::optional<api::Job>> Jobs::find_twin(Order& order) {
  const Register key = cluster_.key(user_, *order.key);
  while (true) {
    const Version owner = TRY(patiently([&] { return key.read(); })).value_or(Version());
    const api::Job& wanted = owner.state.job;
    if (wanted.id == order.id) return std::nullopt;
    const Result<Version> twin = wanted.id == 0 ? Failure(Error{.number = ESRCH}) : find(wanted.id);
    if (!twin && twin.error().number != ESRCH) return Failure(twin.error());
    if (twin && !is_finished(twin->state) && !twin->state.cancelled_by) return twin->state.job;
    if (twin) TRY(wait({.ids = {wanted.id}}));
    // Its client may be about to queue it, or may have died. Under one id, only one of the two orders runs.
    if (!twin && wanted.id != 0 && wanted.pool == order.pool) {
      order.id = wanted.id;
      return std::nullopt;
    }
    const auto take_over = [&](State& state) {
      if (state.job.id != wanted.id) return false;
      state = first_state(order);
      return true;
    };
    TRY(patiently([&] { return key.update(owner, take_over); }));
  }
}

// The id is drawn first, so an order that is sent again is the same job.
Result<api::Submit::Out> Jobs::submit(api::Submit::In request) {
  Order order{.argv = std::move(request.argv),
              .stdin = std::move(request.stdin),
              .timeout = request.timeout,
              .queue_timeout = request.queue_timeout,
              .retries = request.retries.value_or(0),
              .key = request.key,
              .user = user_,
              .uid = uid_,
              .submitted_at = wall_now()};
  TRY(check_order(order));
  order.pool = TRY(choose_pool(request.pool));
  order.id = TRY(patiently([&] { return cluster_.draw_id(); }));
  if (const auto twin = order.key ? TRY(find_twin(order)) : std::nullopt) {
    const std::string holder = text("job {} has the key {} and has not finished", twin->id, in_quotes(*order.key));
    if (twin->pool != order.pool) return fail("{}, but it runs in pool '{}'", holder, twin->pool);
    if (twin->command == first_state(order).job.command) return api::Submit::Out{twin->id};
    return api::Submit::Out{twin->id, {text("{}, so nothing was submitted, though its command differs", holder)}};
  }

  const Queue queue = cluster_.queue(order.pool);
  if (const auto full = TRY(patiently([&] { return queue.check_room(); }))) {
    return Failure(Error{text("rejected: the cluster's queue of pool '{}' is full, with {}", order.pool, *full),
                         -exit_status::kTryAgain});
  }
  if (const auto added = patiently([&] { return queue.add(order); }); !added) {
    return fail("{}; it may have been stored as job {} all the same", added.error().message, order.id);
  }
  cluster_.note_latest(user_, order.id);
  return api::Submit::Out{order.id};
}

}  // namespace bulkhead::cluster
