#include "bulkheadd/telemetry/event_publisher.hpp"

#include "common/base/overloaded.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "core/wording/reasons.hpp"
#include "core/wording/results.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kFurthestBehind = std::size_t{4} << 20U;

// Calls and leases come by the ten thousand, and are only counted.
bool is_only_counted(const JobRecord& job) { return job.kind == JobKind::call || job.kind == JobKind::lease; }

std::optional<protocol::Fault> check_reader(const RpcCall& call) {
  if (call.unsent() > kFurthestBehind) {
    return protocol::fault(protocol::error::kLimitExceeded, "the reader fell {} behind, and has missed events",
                           format_size(kFurthestBehind));
  }
  if (call.unsent() > kMostBytesOnALoop && call.caller().account->is_overdrawn()) {
    return protocol::Fault{protocol::error::kLimitExceeded, Budget::describe_limit()};
  }
  return std::nullopt;
}

}  // namespace

void EventPublisher::subscribe(const RpcCallPtr& call) {
  subscribers_.push_back(call);
  call->on_hangup([this, gone = call.get()] {
    std::erase_if(subscribers_, [&](const RpcCallPtr& other) { return other.get() == gone; });
  });
  call->stream(api::Events::Out{.time = wall_now(), .message = "events follow"});
}

void EventPublisher::publish(api::Events::Out event, const AddView& add_view) {
  event.time = wall_now();
  std::erase_if(subscribers_, [&](const RpcCallPtr& call) {
    if (const auto fault = check_reader(*call)) {
      call->fail(*fault);
      return true;
    }
    if (add_view) add_view(event, reader_of(call->caller()));
    call->stream(event);
    return false;
  });
}

void EventPublisher::take(const lifecycle::Notice& notice) {
  std::visit(
      Overloaded{
          [this](const lifecycle::JobQueued& queued) { publish_job(api::EventKind::job_queued, *queued.job); },
          [this](const lifecycle::JobStarted& started) { publish_job(api::EventKind::job_started, *started.job); },
          [this](const lifecycle::JobFinished& finished) { job_finished(*finished.report); },
          [this](const Rejected& rejected) {
            publish({.event = api::EventKind::job_rejected,
                     .pool = rejected.pool,
                     .message = std::string(name_of(rejected.reason))});
          },
          [this](const policy::CircuitChanged& changed) {
            pool_changed(changed.pool->name(), text("has its circuit {}", name_of(changed.circuit)));
          },
          [this](const policy::SheddingChanged& changed) {
            pool_changed("", changed.cause ? "sheddable pools are held: " + wording::describe(*changed.cause)
                                           : "sheddable pools go on");
          },
          [this](const policy::Emptied& emptied) {
            pool_changed(emptied.pool->name(), emptied.is_removed ? "is gone" : "is empty");
          },
          [](const auto&) {},
      },
      notice);
}

void EventPublisher::publish_job(api::EventKind kind, const lifecycle::Job& job) {
  const JobRecord& record = job.record;
  if (subscribers_.empty() || is_only_counted(record)) return;
  publish({.event = kind, .pool = record.pool}, [&](api::Events::Out& event, const wording::Reader& reader) {
    event.job = view_of(job, reader);
    event.message = text("job {} of {}{}", record.id, record.user_name,
                         reader.sees_all_of(record) ? text(": {}", record.command) : "");
  });
}

void EventPublisher::job_finished(const FinishedJob& job) {
  const JobRecord& record = job.record;
  if (!subscribers_.empty() && !is_only_counted(record)) {
    publish({.event = api::EventKind::job_finished, .pool = record.pool},
            [&](api::Events::Out& event, const wording::Reader& reader) {
              event.job = view_of(job, reader);
              event.message = wording::describe_end(job, reader);
            });
  }
  const Outcome outcome = job.result.ending.outcome;
  const bool is_routine = outcome == Outcome::succeeded && (record.kind == JobKind::batch || is_only_counted(record));
  if (is_routine || !job_lines_.admit()) return;
  sd::log(sd::Level::info, text("pool '{}': {}", record.pool, wording::describe_end(job, wording::kAnyone)),
          {text("BULKHEAD_JOB_ID={}", record.id), text("BULKHEAD_POOL={}", record.pool),
           text("BULKHEAD_USER={}", record.user_name), text("BULKHEAD_OUTCOME={}", name_of(outcome))});
}

void EventPublisher::pool_changed(const std::string& pool, const std::string& message) {
  const std::string line = pool.empty() ? message : text("pool '{}' {}", pool, message);
  sd::log(sd::Level::info, line, {"BULKHEAD_POOL=" + pool});
  publish({.event = api::EventKind::pool_changed,
           .pool = pool.empty() ? std::nullopt : std::optional(pool),
           .message = line});
}

}  // namespace bulkhead::server
