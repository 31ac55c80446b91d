// The part of JetStream's API that bulkhead uses. libnats 3.4 cannot ask a stream's leader for the next message of a
// subject, nor acknowledge a message that another process has received, so these are its requests in JSON.
#pragma once

#include <functional>

#include "cluster/jetstream/nats.hpp"
#include "common/protocol/codec.hpp"

namespace bulkhead::cluster {

using Sequence = std::uint64_t;

template <class T>
std::string encode(const T& value) {
  return protocol::to_json(value, protocol::Nulls::omitted);
}

template <class T>
Result<T> decode(std::string_view json) {
  const auto document = protocol::Document::parse(json);
  auto value = document ? protocol::from_json<T>(document->root()) : Failure(document.error());
  if (!value) return fail("NATS has a message that this version cannot read: {}", value.error().message);
  return value;
}

struct Stored {
  Sequence sequence = 0;
  std::string body;
  std::string subject = {};
  WallTime time = {};  // When it was stored, by the server's clock. A scan leaves it out.
};

// In JetStream's names and units.
struct StreamConfig {
  std::string name;
  std::vector<std::string> subjects;
  std::string retention = "limits";
  std::string discard = "old";
  std::int64_t max_msgs = -1;
  std::int64_t max_bytes = -1;
  std::int64_t max_age = 0;
  std::int64_t max_msgs_per_subject = -1;
  int num_replicas = 3;
  BULKHEAD_FIELDS(name, subjects, retention, discard, max_msgs, max_bytes, max_age, max_msgs_per_subject, num_replicas)
};

struct StreamState {
  std::int64_t messages = 0;
  std::int64_t bytes = 0;
  Sequence first_seq = 0;
  Sequence last_seq = 0;
  BULKHEAD_FIELDS(messages, bytes, first_seq, last_seq)
};

struct StreamInfo {
  StreamConfig config;
  StreamState state;
  BULKHEAD_FIELDS(config, state)
};

struct ConsumerInfo {
  struct Config {
    std::int64_t ack_wait = 0;
    BULKHEAD_FIELDS(ack_wait)
  };
  struct Position {
    Sequence stream_seq = 0;
    BULKHEAD_FIELDS(stream_seq)
  };

  Config config;
  Position delivered;
  Position ack_floor;
  BULKHEAD_FIELDS(config, delivered, ack_floor)
};

// What a consumer's message may be answered with.
constexpr const char* kDone = "+ACK";
constexpr const char* kInProgress = "+WPI";
constexpr const char* kDeliverAgain = "-NAK";

// What the subject to which a consumer's message is acknowledged says about it.
struct Receipt {
  std::uint64_t deliveries = 0;
  Sequence sequence = 0;
  std::uint64_t number = 0;  // Among the consumer's deliveries.
  std::uint64_t remaining = 0;

  static Receipt parse(std::string_view subject);
};

// Whether the request has failed because its stream or consumer does not exist.
template <class T>
bool is_missing(const Result<T>& result) {
  return !result && result.error().number == ENOENT;
}

// A message that is too long for the server or the stream is an error with EMSGSIZE.
class Stream {
 public:
  using Use = std::function<Result<>(const Stored&)>;

  Stream(Nats nats, std::string name) : nats_(std::move(nats)), name_(std::move(name)) {}

  static Result<std::vector<std::string>> names(const Nats& nats, const std::string& subjects);

  [[nodiscard]] const std::string& name() const { return name_; }
  Result<StreamInfo> info() const;

  // One that exists keeps its settings. It has three replicas, unless the server stands alone.
  Result<> make(StreamConfig config) const;
  Result<> set_most_messages(std::int64_t count) const;

  Result<Sequence> append(const std::string& subject, std::string_view body) const;
  Result<> remove(Sequence sequence) const;
  Result<std::optional<Stored>> at(Sequence sequence) const;
  Result<std::optional<Stored>> last(const std::string& subject) const;
  Result<std::optional<Stored>> next(const std::string& subject, Sequence from) const;

  // Faster than `next` for many messages, but a work queue does not allow it.
  Result<> scan(const std::string& subjects, const Use& use) const;

  // The one consumer that all bridges share.
  Result<ConsumerInfo> consumer() const;
  Result<> make_consumer(Duration ack_wait) const;
  // One message or a notice arrives in the inbox within `patience`, unless a server fails.
  void pull(const Subscription& inbox, Duration patience) const;

 private:
  Result<std::optional<Stored>> get(const std::string& request) const;

  Nats nats_;
  std::string name_;
};

}  // namespace bulkhead::cluster
