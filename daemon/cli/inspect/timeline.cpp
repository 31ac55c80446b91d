#include "cli/inspect/chart.hpp"
#include "cli/inspect/commands.hpp"

namespace bulkhead::client {

Result<int> timeline(const Invocation& invocation) {
  const std::optional<std::string> pool = invocation.arguments.last("pool");
  const Duration reach = TRY(invocation.duration("since")).value_or(1h);
  Connection connection = TRY(invocation.connect());
  if (pool) TRY(connection.call<api::List>({.pool = pool, .all = true}));  // It fails for a pool that never was.

  Timeline timeline{.since = std::max(wall_now() - reach, WallTime())};
  timeline.pools = TRY(connection.call<api::Status>({})).pools;
  timeline.alerts = TRY(connection.call<api::AlertHistory>({timeline.since})).alerts;
  const api::List::In request{
      .pool = invocation.wants_json() ? pool : std::nullopt, .all = true, .since = timeline.since};
  TRY(for_each_job(connection, request, [&](const api::Job& job) -> Result<> {
    timeline.jobs.push_back(job);
    return {};
  }));
  timeline.until = wall_now();
  TRY(invocation.wants_json() ? print_json(timeline) : print(draw_chart(timeline, pool)));
  return 0;
}

}  // namespace bulkhead::client
