#include "wire/varlink.hpp"

namespace bulkhead::wire {
namespace {

struct RequestHead {
  std::string method;
  bool more = false;
  bool oneway = false;

  BULKHEAD_FIELDS(method, more, oneway)
};

struct ReplyHead {
  std::optional<std::string> error;
  bool continues = false;

  BULKHEAD_FIELDS(error, continues)
};

Json take_parameters(Json& message) {
  for (Json::Member& member : std::get<Json::Object>(message.value)) {
    if (member.name == "parameters" && !member.value.is_null()) return std::move(member.value);
  }
  return {Json::Object()};
}

}  // namespace

Result<Request> Request::parse(std::string_view message) {
  Json json = TRY(Json::parse(message));
  RequestHead head = TRY(from_json<RequestHead>(json));
  return Request{std::move(head.method), take_parameters(json), head.more, head.oneway};
}

Result<Reply> Reply::parse(std::string_view message) {
  Json json = TRY(Json::parse(message));
  const ReplyHead head = TRY(from_json<ReplyHead>(json));
  Reply reply{.parameters = take_parameters(json), .continues = head.continues};
  if (head.error) {
    reply.fault = from_json<Fault>(reply.parameters).value_or(Fault{.message = *head.error});
    reply.fault->name = *head.error;
  }
  return reply;
}

std::string fault_message(const Fault& fault) {
  return text(R"({{"error":"{}","parameters":{}}})", fault.name, to_json(fault, Nulls::omitted));
}

}  // namespace bulkhead::wire
