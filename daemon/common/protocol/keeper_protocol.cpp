#include "common/protocol/keeper_protocol.hpp"

#include "common/protocol/strict.hpp"

namespace bulkhead::keeper {
namespace {

struct Envelope {
  RequestId request = 0;
  RequestId answers = 0;
  RequestId heard = 0;
  BULKHEAD_FIELDS(request, answers, heard)
};

template <class T>
bool is_blank(const T& value) {
  if constexpr (Record<T>) {
    bool blank = true;
    for_each_field(value, [&](std::string_view, const auto& member) { blank = blank && is_blank(member); });
    return blank;
  } else if constexpr (kIsOptional<T>) {
    return !value;
  } else if constexpr (requires { value.empty(); }) {
    return value.empty();
  } else {
    return value == T();
  }
}

// As packed::write, but without the fields that are blank both in `value` and by default.
template <class T>
void write_sparsely(std::string& out, const T& value) {
  if constexpr (Record<T>) {
    static const auto kBlankByDefault = [] {
      std::array<bool, T::kFieldNames.size()> blank{};
      const T defaults{};
      std::size_t index = 0;
      for_each_field(defaults, [&](std::string_view, const auto& member) { blank.at(index++) = is_blank(member); });
      return blank;
    }();
    std::size_t index = 0;
    for_each_field(value, [&]<class Member>(std::string_view name, const Member& member) {
      const bool may_be_absent = kBlankByDefault.at(index++) || kIsOptional<Member>;
      if (may_be_absent && is_blank(member)) return;
      const std::size_t start = packed::begin_entry(out, name);
      write_sparsely(out, member);
      packed::end_block(out, start);
    });
  } else if constexpr (kIsOptional<T>) {
    if (value) write_sparsely(out, *value);
  } else if constexpr (kIsVector<T>) {
    for (const auto& element : value) {
      const std::size_t start = packed::begin_block(out);
      write_sparsely(out, element);
      packed::end_block(out, start);
    }
  } else {
    packed::write(out, value);
  }
}

template <class Variant>
std::string pack_message(const Variant& variant) {
  std::string out;
  const auto pack = [&](const auto& message) {
    const std::size_t start = packed::begin_entry(out, message.kName);
    write_sparsely(out, message);
    packed::end_block(out, start);
  };
  std::visit(pack, variant);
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
  TRY(packed::unpack_strictly<Envelope>(envelope));
  KeeperRequest request;
  if (!select_by_name(entry.first, request)) return fail("it does not know the request {}", in_quotes(entry.first));
  const auto unpack = [&]<class T>(T& message) -> Result<> {
    message = TRY(packed::unpack_strictly<T>(entry.second));
    return {};
  };
  TRY(std::visit(unpack, request));
  return request;
}

// The keepers of the first two protocols name none. That of the second lists what it can do.
unsigned unnamed_protocol(std::string_view welcome) {
  return packed::Entries::of(welcome)->find("capabilities") ? 2 : 1;
}

}  // namespace

std::string encode_request(const KeeperRequest& request) { return pack_message(request); }

void add_request_id(std::string& message, RequestId id) { write_sparsely(message, Envelope{.request = id}); }

ReceivedRequest decode_request(std::string_view message) {
  const auto entry = packed::take_entry(message);
  if (!entry) return {0, fail("the bytes are malformed")};
  return {packed::unpack<Envelope>(message).value_or(Envelope()).request, unpack_request(*entry, message)};
}

std::string encode_report(const NumberedReport& report) {
  std::string message = pack_message(report.report);
  write_sparsely(message, Envelope{.answers = report.answers, .heard = report.heard});
  return message;
}

std::optional<NumberedReport> decode_report(std::string_view message) {
  const auto entry = packed::take_entry(message);
  const auto envelope = packed::unpack<Envelope>(message);
  Report report;
  if (!entry || !envelope || !select_by_name(entry->first, report)) return std::nullopt;
  if (!std::visit([&](auto& fields) { return packed::read(entry->second, fields); }, report)) return std::nullopt;
  auto* welcome = std::get_if<Welcome>(&report);
  if (welcome != nullptr && welcome->protocol == 0) welcome->protocol = unnamed_protocol(entry->second);
  return NumberedReport{std::move(report), envelope->answers, envelope->heard};
}

}  // namespace bulkhead::keeper
