#include "cluster/jetstream/cluster.hpp"

#include <map>
#include <thread>

#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace bulkhead::cluster {
namespace {

constexpr std::string_view kQueueStream = "BULKHEAD_QUEUE_";
constexpr std::int64_t kMebibyte = 1 << 20;

// Each replica decides by itself whether a stream is full, and they may disagree. So clients keep below the stream's
// own limits, by enough for all that they send at once.
constexpr std::int64_t kSpareMessages = 1000;
constexpr std::int64_t kSpareBytes = 32 * kMebibyte;

// A dot would end a part of a subject.
std::string token_for(std::string name) {
  std::ranges::replace(name, '.', '~');
  return name;
}

// A bridge of 0.2.0 that is given a timed id writes holds without end, and never starts the job. They go to a subject
// that does not count, so the job goes to another host.
std::string job_subject(JobId id) { return text("bulkhead.history.job.{}{}", id, is_timed(id) ? ".timed" : ""); }

std::string latest_subject(const std::string& user) { return text("bulkhead.history.latest.{:x}", checksum(user)); }
std::string news_subject(JobId id) { return text("bulkhead.news.{}", id); }
std::string nudge_subject(const std::string& host) { return "bulkhead.nudge." + token_for(host); }
std::string log_subject(JobId id) { return text("bulkhead.logs.{}", id); }
std::string host_subject(const std::string& name) { return "bulkhead.hosts." + token_for(name); }

}  // namespace

bool is_name(std::string_view word) {
  constexpr std::size_t kLongest = 64;
  const auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-' || letter == '.';
  };
  return !word.empty() && word.size() <= kLongest && std::ranges::all_of(word, is_allowed);
}

Queue::Queue(const Nats& nats, const std::string& pool)
    : nats_(nats),
      stream_(nats, text("{}{}", kQueueStream, token_for(pool))),
      prefix_(text("bulkhead.queue.{}.", token_for(pool))) {}

std::int64_t Queue::bound_in(const StreamInfo& info) { return info.config.max_msgs - kSpareMessages; }

Result<> Queue::make(std::optional<std::int64_t> bound, Duration ack_wait) const {
  TRY(stream_.make({.subjects = {prefix_ + '*'},
                    .retention = "workqueue",
                    .discard = "new",
                    .max_msgs = bound.value_or(kDefaultQueueBound) + kSpareMessages,
                    .max_bytes = 128 * kMebibyte + kSpareBytes}));
  if (bound) TRY(stream_.set_most_messages(*bound + kSpareMessages));
  return stream_.make_consumer(ack_wait);
}

Result<std::optional<std::string>> Queue::check_room() const {
  Result<StreamInfo> asked = stream_.info();
  if (is_missing(asked)) return try_again(text("the stream {} has not been made", stream_.name()));
  const StreamInfo info = TRY(std::move(asked));
  if (info.config.max_msgs > 0 && info.state.messages >= bound_in(info)) {
    return count_of(info.state.messages, "unfinished job");
  }
  if (info.config.max_bytes > 0 && info.state.bytes >= info.config.max_bytes - kSpareBytes) {
    return format_size(info.state.bytes) + " of commands and input";
  }
  return std::nullopt;
}

Result<> Queue::add(const Order& order) const {
  TRY(stream_.append(text("{}{}", prefix_, order.id), encode(order)));
  return {};
}

Result<std::optional<Queue::Entry>> Queue::find(JobId id) const {
  const std::optional<Stored> stored = TRY(stream_.last(text("{}{}", prefix_, id)));
  if (!stored) return std::nullopt;
  return Entry{stored->sequence, TRY(decode<Order>(stored->body))};
}

Result<std::optional<Queue::Entry>> Queue::find_surely(JobId id) const {
  for (const Duration pause : {0ms, 200ms, 800ms}) {
    std::this_thread::sleep_for(pause);
    if (std::optional<Entry> entry = TRY(find(id))) return entry;
  }
  return std::nullopt;
}

// A receipt names only a sequence, which a server that comes back with an older store gives to another job's order.
Result<> Queue::acknowledge(JobId id, const std::string& receipt) const {
  const Sequence sequence = Receipt::parse(receipt).sequence;
  const std::optional<Stored> stored = TRY(stream_.at(sequence));
  const bool is_its_own =
      stored ? stored->subject == text("{}{}", prefix_, id) : sequence <= TRY(stream_.info()).state.last_seq;
  if (is_its_own) nats_.publish(receipt, kDone);
  return {};
}

Result<std::vector<JobId>> Queue::delivered() const {
  std::vector<JobId> ids;
  const auto add = [&](const Order& order) {
    ids.push_back(order.id);
    return Result<>();
  };
  TRY(for_each(add, TRY(stream_.consumer()).delivered.stream_seq));
  return ids;
}

Result<> Queue::for_each(const std::function<Result<>(const Order&)>& use, Sequence until) const {
  for (Sequence seen = 0; seen < until;) {
    const std::optional<Stored> stored = TRY(stream_.next(">", seen + 1));
    if (!stored || stored->sequence > until) break;
    // The bridge that gets an unreadable one says so, and drops it.
    if (const Result<Order> order = decode<Order>(stored->body)) TRY(use(*order));
    seen = stored->sequence;
  }
  return {};
}

Cluster::Cluster(Nats nats)
    : nats_(std::move(nats)),
      history_(nats_, "BULKHEAD_HISTORY"),
      logs_(nats_, "BULKHEAD_LOGS"),
      hosts_(nats_, "BULKHEAD_HOSTS") {}

// The history has no limit of age, so that no outage makes it forget which jobs have started.
Result<> Cluster::make_streams() const {
  const std::int64_t week = std::chrono::nanoseconds(std::chrono::days(7)).count();
  TRY(history_.make(
      {.subjects = {"bulkhead.history.>"}, .max_bytes = 256 * kMebibyte, .max_msgs_per_subject = kKeptVersions}));
  TRY(logs_.make({.subjects = {"bulkhead.logs.*"}, .max_bytes = 1024 * kMebibyte}));
  return hosts_.make(
      {.subjects = {"bulkhead.hosts.*"}, .max_bytes = 16 * kMebibyte, .max_age = week, .max_msgs_per_subject = 1});
}

Result<std::vector<std::string>> Cluster::pools() const {
  std::vector<std::string> pools;
  for (std::string& name : TRY(Stream::names(nats_, "bulkhead.queue.>"))) {
    std::ranges::replace(name, '~', '.');
    if (name.starts_with(kQueueStream)) pools.push_back(name.substr(kQueueStream.size()));
  }
  return pools;
}

// Each replica removes an acknowledged order by itself. One that was down may keep it, and be the leader later.
Result<> Cluster::sweep(const std::string& pool) const {
  const Queue swept = queue(pool);
  const Sequence acknowledged = TRY(swept.stream().consumer()).ack_floor.stream_seq;
  while (const std::optional<Stored> head = TRY(swept.stream().next(">", 1))) {
    const Order order = TRY(decode<Order>(head->body));
    const std::optional<Version> version = TRY(job(order.id).read());
    if (!version || !is_finished(version->state)) {
      if (head->sequence > acknowledged) break;
      const bool is_forgotten = !version && TRY(may_have_forgotten(order, {.deliveries = 2}, wall_now()));
      if (!is_forgotten) TRY(swept.add(order));
    }
    TRY(swept.stream().remove(head->sequence));
  }
  return {};
}

// A count in the store would go back with the store, and give a lost job's id to another. So an id is the server's time
// in milliseconds, followed by three digits of a sequence that tell the ids of one millisecond apart.
//
// While a bridge of 0.2.0 is among the hosts, the id has to be the sequence itself. Each draw notes up to which of the
// hosts' reports none is such a bridge's, so that the next draw reads only the later ones.
Result<> Cluster::draw_id(Order& order) const {
  constexpr const char* kSubject = "bulkhead.history.id";
  constexpr JobId kIdsInAMillisecond = 1000;
  Sequence checked = parse_integer<Sequence>(TRY(history_.last(kSubject)).value_or(Stored()).body).value_or(0);
  std::optional<Stored> old_report;
  while ((old_report = TRY(hosts_.next(">", checked + 1))) && TRY(decode<HostReport>(old_report->body)).takes_any_id) {
    checked = old_report->sequence;
  }
  const Sequence sequence = TRY(history_.append(kSubject, text("{}", checked)));
  order.id = sequence;
  order.drawn_at = sequence;
  if (old_report) return {};

  const std::optional<Stored> draw = TRY(history_.at(sequence));
  if (!draw) return try_again("JetStream does not show what it has just stored");
  const JobId milliseconds = draw->time.time_since_epoch() / 1ms;
  order.id = milliseconds * kIdsInAMillisecond + sequence % kIdsInAMillisecond;
  return {};
}

void Cluster::note_latest(const std::string& user, JobId id) const {
  static_cast<void>(history_.append(latest_subject(user), text("{}", id)));  // The job is in, whatever comes of this.
}

Result<std::optional<JobId>> Cluster::latest(const std::string& user) const {
  const std::optional<Stored> stored = TRY(history_.last(latest_subject(user)));
  return stored ? parse_integer<JobId>(stored->body) : std::nullopt;
}

Register Cluster::job(JobId id) const { return {history_, job_subject(id), Register::Of::job}; }

Register Cluster::key(const std::string& user, const std::string& key) const {
  return {history_, text("bulkhead.history.key.{:x}-{:x}", checksum(user), checksum(key)), Register::Of::key};
}

Result<> Cluster::scan_jobs(const std::function<void(Version)>& use) const {
  return history_.scan("bulkhead.history.job.>", [&](const Stored& stored) -> Result<> {
    State state = TRY(decode<State>(stored.body));
    if (stored.subject == job_subject(state.job.id)) use({stored.sequence, std::move(state)});
    return {};
  });
}

// nats-server 2.9 counts deliveries from 1 again after one has met the pull of a dead bridge, so the hosts
// are asked too: orders are first delivered in the order of the queue.
Result<bool> Cluster::may_have_forgotten(const Order& order, const Receipt& receipt, WallTime delivered) const {
  const StreamInfo info = TRY(history_.info());
  const bool is_full = info.config.max_bytes > 0 && info.state.bytes > info.config.max_bytes / 2;
  if (!is_full || info.state.first_seq <= order.drawn_at.value_or(order.id)) return false;
  for (const HostReport& host : TRY(hosts())) {
    for (const HostPool& pool : host.pools) {
      if (pool.name == order.pool && pool.last_taken >= receipt.sequence && host.heard_at < delivered) return true;
    }
  }
  return receipt.deliveries > 1;
}

void Cluster::announce(JobId id) const { nats_.publish(news_subject(id)); }
Result<Subscription> Cluster::await_news(JobId id) const { return nats_.subscribe(news_subject(id)); }
void Cluster::nudge(const std::string& host, JobId id) const { nats_.publish(nudge_subject(host), text("{}", id)); }
Result<Subscription> Cluster::await_nudges(const std::string& host) const {
  return nats_.subscribe(nudge_subject(host));
}

Result<> Cluster::add_output(JobId id, const LogPiece& piece) const {
  TRY(logs_.append(log_subject(id), encode(piece)));
  announce(id);
  return {};
}

Result<std::optional<Stored>> Cluster::last_output(JobId id) const { return logs_.last(log_subject(id)); }
Result<std::optional<Stored>> Cluster::next_output(JobId id, Sequence from) const {
  return logs_.next(log_subject(id), from);
}

Result<> Cluster::report(const HostReport& host) const {
  TRY(hosts_.append(host_subject(host.name), encode(host)));
  return {};
}

Result<std::optional<HostReport>> Cluster::find_host(const std::string& name) const {
  const std::optional<Stored> stored = TRY(hosts_.last(host_subject(name)));
  if (!stored) return std::nullopt;
  return TRY(decode<HostReport>(stored->body));
}

// A host that reports meanwhile moves to the end, where it is met again.
Result<std::vector<HostReport>> Cluster::hosts() const {
  std::map<std::string, HostReport> by_name;
  const std::int64_t count = TRY(hosts_.info()).state.messages;
  for (Sequence seen = 0; std::ssize(by_name) < count;) {
    const std::optional<Stored> stored = TRY(hosts_.next(">", seen + 1));
    if (!stored) break;
    const HostReport host = TRY(decode<HostReport>(stored->body));
    by_name[host.name] = host;
    seen = stored->sequence;
  }
  std::vector<HostReport> hosts;
  for (auto& [name, host] : by_name) hosts.push_back(std::move(host));
  return hosts;
}

}  // namespace bulkhead::cluster
