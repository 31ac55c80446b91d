// The messages between daemon and keeper. What is decoded must come back the same from being encoded.
#include "common/base/invariant.hpp"
#include "common/protocol/keeper_protocol.hpp"

using namespace bulkhead::keeper;

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  if (const auto request = decode_request({data, size}).request) {
    const std::string bytes = encode_request(*request);
    INVARIANT(encode_request(*decode_request(bytes).request) == bytes);
  }
  if (const auto report = decode_report({data, size})) {
    const std::string bytes = encode_report(*report);
    INVARIANT(encode_report(*decode_report(bytes)) == bytes);
  }
  return 0;
}
