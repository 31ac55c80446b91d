#include "base/payload.hpp"
#include "base/text.hpp"
#include "client/commands.hpp"
#include "client/request.hpp"

namespace bulkhead::client {
namespace {

// Sends the input whenever it is asked for. The output counts only once the last reply vouches for it.
Result<api::CallResult> await_result(Connection& connection, std::string_view input) {
  std::optional<std::string> payload;
  while (const auto reply = TRY(connection.receive())) {
    api::CallMany::Out out = TRY(Connection::decode<api::CallMany>(*reply));
    if (out.receive) payload = connection.receive_payload(out.size.value_or(0));
    if ((out.receive && !payload) || (out.send && !connection.send_payload(input))) {
      return fail("the daemon went away in the middle of a payload, or closed the connection since that had stalled");
    }
    if (out.results.empty()) continue;
    api::CallResult& result = out.results.front();
    if (result.output_size && payload) result.output.data = std::move(*payload);
    return std::move(result);
  }
  return fail("the daemon went away during the call, which may or may not have been carried out");
}

}  // namespace

Result<int> call(const Invocation& invocation) {
  api::CallMany::In request;
  request.pool = invocation.arguments.last("pool");
  request.timeout = TRY(invocation.limit("timeout"));
  request.queue_timeout = TRY(invocation.limit("queue-timeout"));
  request.deadline = TRY(invocation.limit("deadline"));
  request.priority = TRY(invocation.number<int>("priority", INT32_MIN, INT32_MAX));
  request.payloads = true;
  const Bytes input = TRY(read_input(api::kLongestPayload, "a call"));
  const bool is_payload = input.data.size() > kMostBytesOnALoop;
  request.inputs = {is_payload ? Bytes() : input};
  request.sizes = {is_payload ? input.data.size() : 0};

  Connection connection = TRY(invocation.connect());
  connection.channel().send(protocol::request_message<api::CallMany>(request, protocol::Replies::many));
  const api::CallResult result = TRY(await_result(connection, input.data));
  TRY(print(result.output.data));
  if (result.reason) complain(result.id ? text("call {}: {}", *result.id, *result.reason) : *result.reason);
  return result.exit_code;
}

}  // namespace bulkhead::client
