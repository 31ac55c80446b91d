// SetWatchdog. The daemon keeps nothing of it.
#include "bulkheadd/handlers/methods.hpp"
#include "common/base/units.hpp"

namespace bulkhead::server {

void set_watchdog(KeeperLink& keeper, const RpcCallPtr& call, api::SetWatchdog::In request) {
  if (const auto fault = check_name("name", request.name)) return call->fail(*fault);
  if (request.until < 0s || request.until > kLongestDuration) {
    return call->fail(invalid_parameter({"until", "must be a time of CLOCK_MONOTONIC, in seconds"}));
  }
  if (!keeper.is_connected()) return call->fail(unavailable({"the keeper is not running"}));
  keeper.send(keeper::SetWatchdog{call->caller().identity.uid, std::move(request.name), Instant(request.until)});
  keeper.after_flush([call] { call->reply(api::Nothing()); });
}

}  // namespace bulkhead::server
