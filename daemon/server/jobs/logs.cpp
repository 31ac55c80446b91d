#include "server/jobs/logs.hpp"

#include "os/output_log.hpp"
#include "server/jobs/lookup.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kPieceSize = 65536;
constexpr Duration kFollowPeriod = 50ms;

// Sends one piece at a time, and reads the next only when the caller has taken it.
class Reader : public std::enable_shared_from_this<Reader> {
 public:
  Reader(Engine& engine, os::Background& thread, CallPtr call, JobPtr job, const api::Logs::In& request)
      : engine_(engine),
        thread_(thread),
        call_(std::move(call)),
        job_(std::move(job)),
        follow_(request.follow),
        attempt_(request.attempt.value_or(0)),
        offset_(request.offset.value_or(0)),
        until_(request.until),
        timer_(engine.context().loop, [this] { read(); }) {}

  void read() {
    // Whether the job had finished is noted before the read, or its last words could fall between the two.
    const JobResult* result = job_->result();
    const unsigned latest = result != nullptr   ? result->launches()
                            : job_->life_if_any ? job_->life().progress.launches()
                                                : 0;
    if (std::exchange(attempt_, latest) != latest) {
      offset_ = 0;
      until_.reset();
    }
    // A job may write faster than its log is read, so the end is fixed at the first read.
    const bool needs_end = !follow_ && result == nullptr && !until_;
    engine_.context().loop.offload(
        thread_,
        [folder = store::output_folder(engine_.context().state_dir, job_->record.id, attempt_), offset = offset_,
         needs_end] {
          os::LogPiece piece = os::read_log(folder, offset, kPieceSize);
          return std::pair(std::move(piece), needs_end ? std::optional(os::measure_log(folder).written) : std::nullopt);
        },
        [self = shared_from_this(), result](std::pair<os::LogPiece, std::optional<std::uint64_t>> found) {
          if (found.second) self->until_ = found.second;
          self->send(std::move(found.first), result);
        });
  }

 private:
  void send(os::LogPiece piece, const JobResult* result) {
    if (until_) {
      piece.offset = std::max(offset_, std::min(piece.offset, *until_));
      piece.bytes.resize(std::min<std::uint64_t>(piece.bytes.size(), *until_ - std::min(*until_, piece.offset)));
    }
    const bool caught_up = piece.bytes.empty();
    if (caught_up && follow_ && result == nullptr) return timer_.set_after(kFollowPeriod);
    if (caught_up && result != nullptr && !until_) piece.offset = std::max(piece.offset, result->usage.output_bytes);

    const std::uint64_t dropped = piece.offset - offset_;
    offset_ = piece.offset + piece.bytes.size();
    const api::Logs::Out reply{{std::move(piece.bytes)}, dropped, attempt_, offset_, until_, caught_up};
    if (caught_up || !call_->takes_many()) return call_->reply(reply);
    call_->stream(reply);
    call_->after_flush([self = shared_from_this()] { self->read(); });
  }

  Engine& engine_;
  os::Background& thread_;
  CallPtr call_;
  JobPtr job_;
  bool follow_;
  unsigned attempt_;
  std::uint64_t offset_;
  std::optional<std::uint64_t> until_;
  sd::Timer timer_;
};

}  // namespace

void Logs::serve(const CallPtr& call, const api::Logs::In& request) {
  look_up_own(engine_, call, {request.id}, [this, call, request](const std::vector<JobPtr>& jobs) {
    const JobRecord& record = jobs.front()->record;
    if (!record.logged) {
      return call->fail(wire::fault(wire::error::kInvalid, "job {} has no log: its output goes to {}", record.id,
                                    record.kind == JobKind::submit ? "its --output file" : "its caller"));
    }
    const auto reader = std::make_shared<Reader>(engine_, thread_, call, jobs.front(), request);
    call->on_hangup([reader] {});  // The connection owns it.
    reader->read();
  });
}

}  // namespace bulkhead::server
