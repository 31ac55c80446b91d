#include "common/protocol/worker_protocol.hpp"

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/protocol/api.hpp"
#include "common/protocol/codec.hpp"

namespace bulkhead::protocol {
namespace {

struct AnswerLine {
  Bytes output;
  std::optional<std::uint8_t> exit_code;
  BULKHEAD_FIELDS(output, exit_code)
};

// A plain worker may use these names as it likes.
struct PayloadFields {
  std::uint64_t id = 0;
  std::optional<std::uint64_t> output_size;
  BULKHEAD_FIELDS(id, output_size)
};

struct PlainId {
  std::optional<std::uint64_t> id;
  BULKHEAD_FIELDS(id)
};

struct Greeting {
  bool payloads = false;
  bool end_mark = false;
  BULKHEAD_FIELDS(payloads, end_mark)
};

Greeting read_greeting(std::string_view line) {
  constexpr std::size_t kLongestGreeting = 1024;
  if (line.size() > kLongestGreeting) return {};
  const auto json = Document::parse(line);
  if (!json || json->root().find("output") != nullptr) return {};
  return from_json<Greeting>(json->root()).value_or(Greeting());
}

std::string end_request(std::string line, std::uint64_t call, std::string_view end_mark) {
  write_member(line, "id", call, Nulls::omitted);
  if (!end_mark.empty()) write_member(line, "end_mark", std::string(end_mark), Nulls::omitted);
  line += "}\n";
  return line;
}

template <class Fields>
Result<Fields> read_answer_fields(const Json& json) {
  auto fields = from_json<Fields>(json);
  if (!fields) return fail("gave an answer in which {}", fields.error().message);
  return fields;
}

Failure past_the_limit(std::uint64_t limit) {
  return fail("gave an answer past the size limit of {}", format_size(limit));
}

}  // namespace

std::string request_line(std::uint64_t call, std::string_view input, std::string_view end_mark) {
  std::string line = "{";
  write_bytes(line, "input", input, is_utf8(input));
  return end_request(std::move(line), call, end_mark);
}

std::string payload_line(std::uint64_t call, std::uint64_t input_size, std::string_view end_mark) {
  return end_request(text("{{\"input_size\":{}", input_size), call, end_mark);
}

bool is_greeting(std::string_view line) { return read_greeting(line).payloads; }

bool asks_for_end_mark(std::string_view greeting) { return read_greeting(greeting).end_mark; }

Result<Answer> parse_answer(std::string_view line, Dialect dialect) {
  const auto json = Document::parse(line);
  const auto has = [&](std::string_view name) { return json->root().find(name) != nullptr; };
  const bool has_payload = json && dialect == Dialect::payloads && has("output_size");
  if (!json || !(has("output") || has("output_base64") || has("exit_code") || has_payload)) {
    return fail(R"(printed {}, which is not an answer such as {{"output": "..."}})", in_quotes(line));
  }
  AnswerLine plain = TRY(read_answer_fields<AnswerLine>(json->root()));
  if (plain.output.data.size() > api::kLongestCallData) return past_the_limit(api::kLongestCallData);
  Answer answer{std::move(plain.output.data), plain.exit_code.value_or(0)};
  if (dialect == Dialect::plain) {
    if (has("id")) answer.call = from_json<PlainId>(json->root()).value_or(PlainId()).id;
    return answer;
  }

  const PayloadFields fields = TRY(read_answer_fields<PayloadFields>(json->root()));
  if (fields.output_size > api::kLongestPayload) return past_the_limit(api::kLongestPayload);
  if (fields.output_size && !answer.output.empty()) return fail("gave an answer with both output and output_size");
  answer.call = fields.id;
  answer.output_size = fields.output_size;
  return answer;
}

}  // namespace bulkhead::protocol
