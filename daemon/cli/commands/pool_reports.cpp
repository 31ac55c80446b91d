#include "cli/client/versions.hpp"
#include "cli/commands/commands.hpp"
#include "cli/output/table.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/base/version.hpp"

namespace bulkhead::client {
namespace {

std::string load_table(const std::vector<api::Pool>& pools) {
  Table table;
  table.add({"POOL", "CPUS", "RUNNING", "WAITING", "QUEUED", "STATE", "CIRCUIT"});
  for (const api::Pool& pool : pools) {
    table.add({pool.name, pool.cpus, text("{}/{}", pool.running, pool.concurrency), text("{}", pool.waiting),
               text("{}/{}", pool.queued, pool.queue), std::string(name_of(pool.state)),
               std::string(name_of(pool.circuit))});
  }
  return table.take();
}

void add_workers(Table& table, const std::vector<api::Worker>& workers) {
  constexpr std::size_t kMostShown = 16;
  table.add({"workers", count_workers(workers)});
  for (const api::Worker& worker : std::span(workers).first(std::min(workers.size(), kMostShown))) {
    table.add({"", text("  {} old, {} served: {}", format_duration(worker.age_seconds), count_of(worker.calls, "call"),
                        describe_state(worker))});
  }
  if (workers.size() > kMostShown) table.add({"", text("  and {} more; see --json", workers.size() - kMostShown)});
}

std::string pool_notes(const api::Pool& pool) {
  Table table("  ");
  if (pool.held) table.add({"held", *pool.held});
  if (pool.state != PoolState::active && pool.state != PoolState::retiring) {
    table.add({"changed", text("it is {}, until `bulkhead resume {}`", name_of(pool.state), pool.name)});
  }
  if (pool.concurrency != pool.configured_concurrency) {
    table.add(
        {"changed", text("concurrency is {}, and {} in the file", pool.concurrency, pool.configured_concurrency)});
  }
  if (pool.queue != pool.configured_queue) {
    table.add({"changed", text("queue is {}, and {} in the file", pool.queue, pool.configured_queue)});
  }
  if (pool.slots_held != pool.running) table.add({"slots", text("{} of {} held", pool.slots_held, pool.concurrency)});
  if (pool.claimed_memory_bytes > 0) table.add({"memory", format_size(pool.claimed_memory_bytes) + " claimed"});
  for (const api::Resource& resource : pool.resources) {
    table.add({resource.name, text("{} of {} held{}{}", resource.held.size(), resource.items.size(),
                                   resource.held.empty() ? "" : ": ", join(resource.held, ", "))});
  }
  if (pool.workers) add_workers(table, pool.worker_list);
  table.add({"enforced", pool.enforced.empty() ? "nothing" : join(pool.enforced, ", ")});
  for (const std::string& missing : pool.not_enforced) table.add({"not enforced", missing});
  if (!pool.shares_cpus_with.empty()) table.add({"shares CPUs", "with " + join(pool.shares_cpus_with, ", ")});
  if (!pool.borrows_from.empty()) table.add({"borrows", describe_borrowing(pool)});
  if (!pool.lends_to.empty()) table.add({"lends", "its idle CPUs to " + join(pool.lends_to, ", ")});
  return text("\n{}\n{}", printable(pool.name), table.take());
}

std::string describe(const api::Status::Out& status, const Connection& connection) {
  Table table;
  table.add({"daemon", text("version {}, pid {}", describe_version(status.version), status.daemon_pid)});
  if (is_older_than_client(status.version)) {
    table.add({"", text("this client is {}; to upgrade the daemon, {}", version(), connection.how_to_restart())});
  }
  table.add({"keeper", status.keeper_pid ? text("pid {}{}", *status.keeper_pid,
                                                status.keeper_is_silent ? ", which does not answer" : "")
                                         : "not running"});
  table.add({"isolation", text("{}, {}{}", status.isolation, status.isolation_required ? "required" : "best-effort",
                               status.reserve_cpus ? ", with CPUs reserved" : "")});
  table.add({"metrics", status.metrics ? text("http://{}/metrics", *status.metrics) : "off"});
  if (status.store_error) table.add({"store", *status.store_error});
  table.add({"alerts", status.alerts == 0 ? "none" : text("{}; see `bulkhead alerts`", status.alerts)});
  std::string report = text("{}\n{}", table.take(), load_table(status.pools));
  for (const api::Pool& pool : status.pools) report += pool_notes(pool);
  return report;
}

std::string describe(const api::Alert& alert) {
  const std::size_t unnamed = alert.holders.size() - std::min(alert.holders.size(), alert.jobs.size());
  return text("{}{}, for {}\n  {}\n{}{}  Next: {}\n", name_of(alert.kind),
              alert.pool.empty() ? "" : text(" in pool '{}'", printable(alert.pool)),
              format_duration(wall_now() - alert.since), printable(alert.cause), holders_table(alert.jobs),
              unnamed > 0 ? text("  and {} more\n", unnamed) : "", printable(alert.next_step));
}

std::string describe(const api::Events::Out& event) {
  return text("{}  {:13}  {}  {}\n", format_time(event.time), name_of(event.event), printable(event.pool.value_or("-")),
              printable(event.message));
}

}  // namespace

Result<int> status(const Invocation& invocation) {
  Connection connection = TRY(invocation.connect());
  const api::Status::Out reply = TRY(connection.call<api::Status>({}));
  TRY(invocation.wants_json() ? print_json(reply) : print(describe(reply, connection)));
  return 0;
}

Result<int> alerts(const Invocation& invocation) {
  const std::vector<api::Alert> active = TRY(TRY(invocation.connect()).call<api::Alerts>({})).alerts;
  std::vector<std::string> described;
  described.reserve(active.size());
  for (const api::Alert& alert : active) described.push_back(describe(alert));
  TRY(invocation.wants_json() ? print_json(active) : print(active.empty() ? "no alerts\n" : join(described, "\n")));
  return 0;
}

Result<int> events(const Invocation& invocation) {
  Connection connection = TRY(invocation.connect());
  while (true) {
    connection.channel().send(protocol::request_message<api::Events>({}, protocol::Replies::many));
    while (const auto reply = TRY(connection.receive())) {
      const api::Events::Out event = TRY(Connection::decode<api::Events>(*reply));
      TRY(invocation.wants_json() ? print_json(event) : print(describe(event)));
    }
    complain("the daemon went away; events are missed until it is back");
    TRY(connection.reopen());
  }
}

}  // namespace bulkhead::client
