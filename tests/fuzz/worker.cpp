// A worker's answer, and any bytes as a call's input.
#include "common/base/invariant.hpp"
#include "common/base/text.hpp"
#include "common/protocol/api.hpp"
#include "common/protocol/worker_protocol.hpp"

using namespace bulkhead;

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  for (const auto dialect : {protocol::Dialect::plain, protocol::Dialect::payloads}) {
    const auto answer = protocol::parse_answer({data, size}, dialect);
    INVARIANT(answer ? answer->exit_code >= 0 && answer->exit_code <= 255 : is_utf8(answer.error().message));
    INVARIANT(!answer || answer->output_size.value_or(0) <= api::kLongestPayload);
  }
  static_cast<void>(protocol::is_greeting({data, size}));

  std::string line = protocol::request_line(7, {data, size});
  INVARIANT(line.find('\n') == line.size() - 1);
  line.replace(line.find("input"), 5, "output");
  const auto echo = protocol::parse_answer(line, protocol::Dialect::payloads);
  INVARIANT(echo->output == std::string_view(data, size) && echo->call == 7U);
  return 0;
}
