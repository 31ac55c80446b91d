#include "cli/commands/commands.hpp"
#include "common/base/text.hpp"

namespace bulkhead::client {
namespace {

template <class Method>
Result<int> control(const Invocation& invocation, typename Method::In request = {}) {
  request.pool = invocation.arguments.operands().front();
  const api::Pool pool = TRY(TRY(invocation.connect()).template call<Method>(request)).pool;
  TRY(invocation.wants_json()
          ? print_json(pool)
          : print(text("pool '{}' is {}: {}/{} running, {}/{} queued\n", printable(pool.name), name_of(pool.state),
                       pool.running, pool.concurrency, pool.queued, pool.queue)));
  return 0;
}

}  // namespace

Result<int> pause(const Invocation& invocation) { return control<api::Pause>(invocation); }
Result<int> resume(const Invocation& invocation) { return control<api::Resume>(invocation); }
Result<int> drain(const Invocation& invocation) { return control<api::Drain>(invocation); }
Result<int> degrade(const Invocation& invocation) { return control<api::Degrade>(invocation); }

Result<int> resize(const Invocation& invocation) {
  const api::Resize::In request{.concurrency = TRY(invocation.number<unsigned>("concurrency", 1, kMostSlots)),
                                .queue = TRY(invocation.number<unsigned>("queue", 0, kLongestQueue)),
                                .reset = invocation.arguments.has("reset")};
  if (!request.concurrency && !request.queue && !request.reset)
    return fail("resize needs --concurrency, --queue or --reset");
  return control<api::Resize>(invocation, request);
}

// It is not sent again, since the next daemon starts workers of its own.
Result<int> restart(const Invocation& invocation) {
  Connection connection = TRY(invocation.connect());
  connection.channel().send(protocol::request_message<api::Restart>({invocation.arguments.operands().front()}));
  const auto reply = TRY(connection.receive());
  if (!reply) return fail("the daemon went away during the restart, and its workers with it");
  const api::Pool pool = TRY(Connection::decode<api::Restart>(*reply)).pool;
  const auto is_new = [](const api::Worker& worker) { return !worker.outdated; };
  TRY(invocation.wants_json() ? print_json(pool)
                              : print(text("pool '{}' has {}\n", printable(pool.name),
                                           count_of(std::ranges::count_if(pool.worker_list, is_new), "new worker"))));
  return 0;
}

Result<int> reload(const Invocation& invocation) {
  const api::Reload::Out reply = TRY(TRY(invocation.connect()).call<api::Reload>({}));
  std::string lines = reply.changes.empty() ? "nothing has changed\n" : "";
  for (const std::string& change : reply.changes) lines += printable(change) + '\n';
  TRY(invocation.wants_json() ? print_json(reply) : print(lines));
  return 0;
}

}  // namespace bulkhead::client
