#include "common/protocol/varlink.hpp"

namespace bulkhead::protocol {
namespace {

struct RequestHead {
  std::string_view method;
  bool more = false;
  bool oneway = false;
  bool remarks = false;

  [[nodiscard]] Replies replies() const {
    if (oneway) return Replies::none;
    if (!more) return Replies::one;
    return remarks ? Replies::many_and_remarks : Replies::many;
  }

  BULKHEAD_FIELDS(method, more, oneway, remarks)
};

struct ReplyHead {
  std::optional<std::string> error;
  bool continues = false;

  BULKHEAD_FIELDS(error, continues)
};

}  // namespace

const Json& Envelope::parameters() const {
  static constexpr Json kNone{.value = Json::Object()};
  const Json* given = message.root().find("parameters");
  return given != nullptr ? *given : kNone;
}

Result<Request> Request::parse(std::string_view message) {
  Document document = TRY(Document::parse(message));
  const RequestHead head = TRY(from_json<RequestHead>(document.root()));
  return Request{{std::move(document)}, head.method, head.replies()};
}

Result<Reply> Reply::parse(std::string_view message) {
  Document document = TRY(Document::parse(message));
  const ReplyHead head = TRY(from_json<ReplyHead>(document.root()));
  Reply reply{{std::move(document)}, std::nullopt, head.continues};
  if (head.error) {
    reply.fault = from_json<Fault>(reply.parameters()).value_or(Fault{.message = *head.error});
    reply.fault->name = *head.error;
  }
  return reply;
}

std::string fault_message(const Fault& fault) {
  return text(R"({{"error":"{}","parameters":{}}})", fault.name, to_json(fault, Nulls::omitted));
}

}  // namespace bulkhead::protocol
