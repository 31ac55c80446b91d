#include "protocol/keeper_protocol.hpp"

namespace bulkhead::keeper {
namespace {

// A message is a record with one entry, which bears the name of its type.
template <class Variant>
std::string encode_any(const Variant& variant) {
  std::string out;
  std::visit([&](const auto& message) { packed::write_entry(out, message.kName, message); }, variant);
  return out;
}

template <class... Message>
void decode_any(std::string_view bytes, std::optional<std::variant<Message...>>& decoded) {
  const auto entry = packed::take_entry(bytes);
  if (!entry) return;
  const auto attempt = [&]<class T>(std::type_identity<T>) {
    if (entry->first != T::kName) return;
    if (!packed::read(entry->second, std::get<T>(decoded.emplace(std::in_place_type<T>)))) decoded.reset();
  };
  (attempt(std::type_identity<Message>()), ...);
}

}  // namespace

std::string encode(const KeeperRequest& order) { return encode_any(order); }
std::string encode(const Report& report) { return encode_any(report); }

std::optional<KeeperRequest> decode_order(std::string_view message) {
  std::optional<KeeperRequest> order;
  decode_any(message, order);
  return order;
}

std::optional<Report> decode_report(std::string_view message) {
  std::optional<Report> report;
  decode_any(message, report);
  return report;
}

}  // namespace bulkhead::keeper
