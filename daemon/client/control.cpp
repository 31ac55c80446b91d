#include "base/text.hpp"
#include "client/commands.hpp"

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

Result<int> reload(const Invocation& invocation) {
  const api::Reload::Out reply = TRY(TRY(invocation.connect()).call<api::Reload>({}));
  std::string lines = reply.changes.empty() ? "nothing has changed\n" : "";
  for (const std::string& change : reply.changes) lines += printable(change) + '\n';
  TRY(invocation.wants_json() ? print_json(reply) : print(lines));
  return 0;
}

}  // namespace bulkhead::client
