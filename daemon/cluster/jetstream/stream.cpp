#include "cluster/jetstream/stream.hpp"

#include <ctime>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/protocol/base64.hpp"

namespace bulkhead::cluster {
namespace {

constexpr const char* kConsumer = "bridges";
constexpr std::uint64_t kScannedAtOnce = 1000;

struct ApiError {
  enum Code {
    kNoLeader = 10008,
    kNoConsumer = 10014,
    kNoMessage = 10037,
    kTooLong = 10054,
    kNoStream = 10059,
    kNotClustered = 10074
  };

  int code = 0;  // As in HTTP.
  std::optional<int> err_code;
  std::string description;
  BULKHEAD_FIELDS(code, err_code, description)
};

struct StoredMessage {
  Sequence seq = 0;
  std::string subject;
  std::string time;
  std::optional<std::string> data;
  BULKHEAD_FIELDS(seq, subject, time, data)
};

// Whatever else an answer has, it may have these.
struct Answer {
  std::optional<ApiError> error;
  std::optional<Sequence> seq;
  std::optional<StoredMessage> message;
  std::optional<std::string> name;
  BULKHEAD_FIELDS(error, seq, message, name)
};

struct StreamNames {
  std::vector<std::string> streams;
  BULKHEAD_FIELDS(streams)
};

Failure failure_of(const ApiError& error) {
  const std::string message = "JetStream says: " + printable(error.description);
  switch (error.err_code.value_or(0)) {
    case ApiError::kNoLeader:
      return try_again(message + ", for want of a leader; a cluster needs three servers, and two of them up");
    case ApiError::kNoConsumer:
    case ApiError::kNoStream: return Failure(Error{message, ENOENT});
    case ApiError::kNoMessage: return Failure(Error{message, ENOMSG});
    case ApiError::kTooLong: return Failure(Error{message, EMSGSIZE});
    case ApiError::kNotClustered: return Failure(Error{message, ENOTSUP});
    default: return try_again(message);  // As while servers elect a leader, or have yet to find each other.
  }
}

template <class T = Answer>
Result<T> ask(const Nats& nats, const std::string& subject, std::string_view request = {}) {
  const std::string json = TRY(nats.request(subject, request));
  Answer answer = TRY(decode<Answer>(json));
  if (answer.error) return failure_of(*answer.error);
  if constexpr (std::is_same_v<T, Answer>) {
    return answer;
  } else {
    return decode<T>(json);
  }
}

std::int64_t in_nanoseconds(Duration duration) { return std::chrono::nanoseconds(duration).count(); }

// As in "2026-03-01T12:00:00.25Z".
Result<WallTime> parse_server_time(const std::string& written) {
  std::tm parts{};
  const char* fraction = ::strptime(written.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (fraction == nullptr) return fail("JetStream gives the time as {}", in_quotes(written));
  const std::chrono::duration<double> rest(std::strtod(fraction, nullptr));
  return WallTime(std::chrono::seconds(::timegm(&parts)) + std::chrono::duration_cast<Duration>(rest));
}

std::string json_text(const protocol::Json& json) {
  using protocol::Json;
  if (const auto* string = json.as<std::string_view>()) return encode(std::string(*string));
  if (const auto* flag = json.as<bool>()) return encode(*flag);
  if (const auto* integer = json.as<std::int64_t>()) return encode(*integer);
  if (const auto* number = json.as<double>()) return text("{}", *number);
  if (json.as<std::monostate>() != nullptr) return "null";
  const bool is_object = json.as<Json::Object>() != nullptr;
  std::vector<std::string> parts;
  for (const Json& part : json)
    parts.push_back((is_object ? encode(std::string(part.name)) + ':' : "") + json_text(part));
  return is_object ? '{' + join(parts, ",") + '}' : '[' + join(parts, ",") + ']';
}

// The settings of a stream or a consumer with one number changed. An update resets all that it leaves out, so this has
// every setting that the server shows, whether bulkhead knows it or not.
Result<std::string> settings_with(const Nats& nats, const std::string& info_subject, std::string_view name,
                                  std::int64_t value) {
  const auto info = TRY(protocol::Document::parse(TRY(nats.request(info_subject, {}))));
  const protocol::Json* config = info.root().find("config");
  if (config == nullptr) return try_again(text("JetStream has answered {} without settings", info_subject));
  std::string settings = text(R"({{"{}":{})", name, value);
  for (const protocol::Json& setting : *config) {
    if (setting.name != name) settings += text(",{}:{}", encode(std::string(setting.name)), json_text(setting));
  }
  return settings + '}';
}

}  // namespace

// Servers differ in what comes before these five.
Receipt Receipt::parse(std::string_view subject) {
  constexpr std::size_t kShortForm = 9;
  const std::vector<std::string_view> parts = split(subject, '.');
  if (parts.size() < kShortForm) return {};
  const std::size_t first = parts.size() == kShortForm ? 4 : 6;
  const auto number = [&](std::size_t index) {
    return first + index < parts.size() ? parse_integer<std::uint64_t>(parts[first + index]).value_or(0) : 0;
  };
  return {.deliveries = number(0), .sequence = number(1), .number = number(2), .remaining = number(4)};
}

Result<std::vector<std::string>> Stream::names(const Nats& nats, const std::string& subjects) {
  return TRY(ask<StreamNames>(nats, "$JS.API.STREAM.NAMES", text(R"({{"subject":"{}"}})", subjects))).streams;
}

Result<StreamInfo> Stream::info() const { return ask<StreamInfo>(nats_, "$JS.API.STREAM.INFO." + name_); }

Result<> Stream::make(StreamConfig config) const {
  const Result<StreamInfo> present = info();
  if (present) return {};
  if (!is_missing(present)) return Failure(present.error());
  config.name = name_;
  auto made = ask(nats_, "$JS.API.STREAM.CREATE." + name_, encode(config));
  if (!made && made.error().number == ENOTSUP) {
    config.num_replicas = 1;
    made = ask(nats_, "$JS.API.STREAM.CREATE." + name_, encode(config));
  }
  if (made) return {};
  if (!may_pass(made.error())) return Failure(made.error());
  const char* need = config.num_replicas == 1 ? ""
                                              : "; its three replicas need three servers that are up and have room, so "
                                                "a cluster of two servers cannot work";
  return try_again(text("cannot make the stream {}, of up to {}: {}{}", name_, format_size(config.max_bytes),
                        made.error().message, need));
}

Result<> Stream::set_most_messages(std::int64_t count) const {
  if (TRY(info()).config.max_msgs == count) return {};
  const std::string settings = TRY(settings_with(nats_, "$JS.API.STREAM.INFO." + name_, "max_msgs", count));
  TRY(ask(nats_, "$JS.API.STREAM.UPDATE." + name_, settings));
  return {};
}

Result<Sequence> Stream::append(const std::string& subject, std::string_view body) const {
  const Answer answer = TRY(ask(nats_, subject, body));
  if (!answer.seq) return try_again(text("something other than JetStream answers on {}", subject));
  return *answer.seq;
}

Result<> Stream::remove(Sequence sequence) const {
  TRY(ask(nats_, "$JS.API.STREAM.MSG.DELETE." + name_, text(R"({{"seq":{},"no_erase":true}})", sequence)));
  return {};
}

Result<std::optional<Stored>> Stream::get(const std::string& request) const {
  const Result<Answer> answer = ask(nats_, "$JS.API.STREAM.MSG.GET." + name_, request);
  if (!answer && answer.error().number == ENOMSG) return std::nullopt;
  if (!answer) return Failure(answer.error());
  if (!answer->message) return try_again("JetStream has answered without a message");
  const StoredMessage& message = *answer->message;
  const WallTime time = TRY(parse_server_time(message.time));
  return Stored{message.seq, protocol::from_base64(message.data.value_or("")).value_or(""), message.subject, time};
}

Result<std::optional<Stored>> Stream::at(Sequence sequence) const { return get(text(R"({{"seq":{}}})", sequence)); }

Result<std::optional<Stored>> Stream::last(const std::string& subject) const {
  return get(text(R"({{"last_by_subj":"{}"}})", subject));
}

Result<std::optional<Stored>> Stream::next(const std::string& subject, Sequence from) const {
  return get(text(R"({{"next_by_subj":"{}","seq":{}}})", subject, from));
}

Result<> Stream::scan(const std::string& subjects, const Use& use) const {
  constexpr Duration kPatience = 5s;
  const std::string settings =
      text(R"("filter_subject":"{}","ack_policy":"none","mem_storage":true,"num_replicas":1,"inactive_threshold":{})",
           subjects, in_nanoseconds(kPatience));
  const Answer made = TRY(ask(nats_, "$JS.API.CONSUMER.CREATE." + name_,
                              text(R"({{"stream_name":"{}","config":{{{}}}}})", name_, settings)));
  const std::string pull_subject = text("$JS.API.CONSUMER.MSG.NEXT.{}.{}", name_, made.name.value_or(""));
  Subscription inbox = TRY(nats_.open_inbox());
  for (std::uint64_t count = 0;; ++count) {
    if (count % kScannedAtOnce == 0) {
      nats_.publish(pull_subject, text(R"({{"batch":{},"no_wait":true}})", kScannedAtOnce), inbox.subject());
    }
    Message message = inbox.next(kPatience).value_or(Message());
    if (message.status == "404") return {};
    const Receipt receipt = Receipt::parse(message.reply_to);
    if (receipt.number != count + 1) {
      TRY(nats_.check_rights(pull_subject));
      return try_again("JetStream broke off while the history was being read");
    }
    TRY(use({receipt.sequence, std::move(message.body), std::move(message.subject)}));
    if (receipt.remaining == 0) return {};
  }
}

Result<ConsumerInfo> Stream::consumer() const {
  return ask<ConsumerInfo>(nats_, text("$JS.API.CONSUMER.INFO.{}.{}", name_, kConsumer));
}

// A message stays unacknowledged for as long as its job runs, so their number must not be limited.
Result<> Stream::make_consumer(Duration ack_wait) const {
  const Result<ConsumerInfo> present = consumer();
  if (present && present->config.ack_wait == in_nanoseconds(ack_wait)) return {};
  if (!present && !is_missing(present)) return Failure(present.error());
  const std::string settings =
      present ? TRY(settings_with(nats_, text("$JS.API.CONSUMER.INFO.{}.{}", name_, kConsumer), "ack_wait",
                                  in_nanoseconds(ack_wait)))
              : text(R"({{"durable_name":"{}","ack_policy":"explicit","ack_wait":{},"max_ack_pending":-1,)"
                     R"("max_waiting":65536}})",
                     kConsumer, in_nanoseconds(ack_wait));
  TRY(ask(nats_, text("$JS.API.CONSUMER.DURABLE.CREATE.{}.{}", name_, kConsumer),
          text(R"({{"stream_name":"{}","config":{}}})", name_, settings)));
  return {};
}

void Stream::pull(const Subscription& inbox, Duration patience) const {
  nats_.publish(text("$JS.API.CONSUMER.MSG.NEXT.{}.{}", name_, kConsumer),
                text(R"({{"batch":1,"expires":{}}})", in_nanoseconds(patience)), inbox.subject());
}

}  // namespace bulkhead::cluster
