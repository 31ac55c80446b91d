#include "client/inspect/commands.hpp"
namespace bulkhead::client {
Result<int> timeline(const Invocation&) { return fail("not written yet"); }
}  // namespace bulkhead::client
