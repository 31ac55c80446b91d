#include "protocol/keeper_protocol.hpp"

#include "protocol/keeper_conversion.hpp"
#include "protocol/strict.hpp"

namespace bulkhead::keeper {
namespace {

template <class Variant>
std::string pack_message(const Variant& variant) {
  std::string out;
  std::visit([&](const auto& message) { packed::write_entry(out, message.kName, message); }, variant);
  return out;
}

template <class... Message>
bool select_by_name(std::string_view name, std::variant<Message...>& variant) {
  const auto select = [&]<class T>(std::type_identity<T>) {
    if (name == T::kName) variant.template emplace<T>();
    return name == T::kName;
  };
  return (select(std::type_identity<Message>()) || ...);
}

Result<KeeperRequest> unpack_request(const packed::Entry& entry, std::string_view envelope) {
  TRY(packed::unpack_strictly<schema::Envelope>(envelope));
  schema::Request request;
  if (!select_by_name(entry.first, request)) return fail("it does not know the request {}", in_quotes(entry.first));
  const auto unpack = [&]<class T>(T& message) -> Result<> {
    message = TRY(packed::unpack_strictly<T>(entry.second));
    return {};
  };
  TRY(std::visit(unpack, request));
  return from_schema(std::move(request));
}

}  // namespace

std::string encode_request(KeeperRequest request) { return pack_message(to_schema(std::move(request))); }

void add_request_id(std::string& message, RequestId id) { packed::write(message, schema::Envelope{.request = id}); }

ReceivedRequest decode_request(std::string_view message) {
  const auto entry = packed::take_entry(message);
  if (!entry) return {0, fail("the bytes are malformed")};
  const auto envelope = packed::unpack<schema::Envelope>(message).value_or(schema::Envelope());
  return {envelope.request.value_or(0), unpack_request(*entry, message)};
}

std::string encode_report(NumberedReport report) {
  std::string message = pack_message(to_schema(std::move(report.report)));
  schema::Envelope envelope;
  if (report.answers != 0) envelope.answers = report.answers;
  if (report.heard != 0) envelope.heard = report.heard;
  packed::write(message, envelope);
  return message;
}

std::optional<NumberedReport> decode_report(std::string_view message) {
  const auto entry = packed::take_entry(message);
  const auto envelope = packed::unpack<schema::Envelope>(message);
  schema::Report report;
  if (!entry || !envelope || !select_by_name(entry->first, report)) return std::nullopt;
  if (!std::visit([&](auto& fields) { return packed::read(entry->second, fields); }, report)) return std::nullopt;
  return NumberedReport{from_schema(std::move(report)), envelope->answers.value_or(0), envelope->heard.value_or(0)};
}

}  // namespace bulkhead::keeper
