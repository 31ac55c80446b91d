#include "protocol/worker_protocol.hpp"

#include "base/text.hpp"
#include "base/units.hpp"
#include "protocol/api.hpp"
#include "protocol/codec.hpp"

namespace bulkhead::protocol {
namespace {

struct AnswerLine {
  Bytes output;
  std::optional<std::uint8_t> exit_code;
  BULKHEAD_FIELDS(output, exit_code)
};

}  // namespace

std::string request_line(std::string_view input) {
  std::string line = "{";
  write_bytes(line, "input", input, is_utf8(input));
  line += "}\n";
  return line;
}

Result<Answer> parse_answer(std::string_view line) {
  const auto json = Document::parse(line);
  const auto has = [&](std::string_view name) { return json->root().find(name) != nullptr; };
  if (!json || !(has("output") || has("output_base64") || has("exit_code"))) {
    return fail(R"(printed {}, which is not an answer such as {{"output": "..."}})", in_quotes(line));
  }
  auto reply = from_json<AnswerLine>(json->root());
  if (!reply) return fail("gave an answer in which {}", reply.error().message);
  if (reply->output.data.size() > api::kLongestCallData) {
    return fail("gave an answer past the size limit of {}", format_size(api::kLongestCallData));
  }
  return Answer{std::move(reply->output.data), reply->exit_code.value_or(0)};
}

}  // namespace bulkhead::protocol
