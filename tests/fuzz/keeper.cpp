// The messages between daemon and keeper. What is decoded must come back the same from being encoded.
#include "base/invariant.hpp"
#include "protocol/keeper_protocol.hpp"

using namespace bulkhead::keeper;

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  if (const auto order = decode_order({data, size})) INVARIANT(encode(*decode_order(encode(*order))) == encode(*order));
  if (const auto report = decode_report({data, size}))
    INVARIANT(encode(*decode_report(encode(*report))) == encode(*report));
  return 0;
}
