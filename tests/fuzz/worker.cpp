// A worker's answer, and any bytes as a call's input.
#include "base/invariant.hpp"
#include "base/text.hpp"
#include "protocol/json.hpp"
#include "protocol/worker_protocol.hpp"

using namespace bulkhead;

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const auto answer = protocol::parse_answer({data, size});
  INVARIANT(answer ? answer->exit_code >= 0 && answer->exit_code <= 255 : is_utf8(answer.error().message));

  std::string line = protocol::request_line({data, size});
  INVARIANT(line.find('\n') == line.size() - 1);
  INVARIANT(protocol::parse_answer(line.replace(line.find("input"), 5, "output"))->output ==
            std::string_view(data, size));
  return 0;
}
