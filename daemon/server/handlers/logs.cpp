#include "server/handlers/logs.hpp"

#include "os/output_log.hpp"
#include "server/handlers/lookup.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kPieceSize = 65536;
constexpr Duration kFollowPeriod = 50ms;

// Sends one piece at a time, and reads the next only when the caller has taken it.
class Reader : public std::enable_shared_from_this<Reader> {
 public:
  Reader(Engine& engine, os::Background& thread, RpcCallPtr call, JobPtr job, const api::Logs::In& request)
      : engine_(engine),
        thread_(thread),
        call_(std::move(call)),
        job_(std::move(job)),
        follow_(request.follow),
        attempt_(std::max(request.attempt.value_or(1), 1U)),
        offset_(request.offset.value_or(0)),
        until_(request.until),
        timer_(engine.context().loop, [this] { read(); }) {}

  void read() {
    // Whether the attempt is over is noted before the read, or its last words could fall between the two.
    const std::optional<std::uint64_t> size = final_size();
    // A job may write faster than its log is read, so the end is fixed at the first read.
    const bool needs_end = !follow_ && !size && !until_;
    engine_.context().loop.offload(
        thread_,
        [folder = store::output_folder(engine_.context().state_dir, job_->record.id, attempt_), offset = offset_,
         needs_end] {
          os::LogPiece piece = os::read_log(folder, offset, kPieceSize);
          return std::pair(std::move(piece), needs_end ? std::optional(os::measure_log(folder).written) : std::nullopt);
        },
        [self = shared_from_this(), size](std::pair<os::LogPiece, std::optional<std::uint64_t>> found) {
          if (found.second) self->until_ = found.second;
          self->send(std::move(found.first), size);
        });
  }

 private:
  [[nodiscard]] unsigned launches() const {
    if (const JobResult* result = job_->result()) return result->launches();
    return job_->life_if_any ? job_->life().progress.launches() : 0;
  }

  [[nodiscard]] bool is_the_fallbacks() const {
    const JobResult* result = job_->result();
    return attempt_ == launches() &&
           (result != nullptr ? result->fallback.has_value() : job_->life().progress.in_fallback);
  }

  // What the attempt has written, if it is over.
  [[nodiscard]] std::optional<std::uint64_t> final_size() const {
    if (const JobResult* result = job_->result()) return result->usage.logged_by(attempt_);
    if (attempt_ < launches()) return job_->life().usage.logged_by(attempt_);
    return std::nullopt;
  }

  void send(os::LogPiece piece, std::optional<std::uint64_t> size) {
    if (!call_->is_open()) return;
    if (until_) {
      piece.offset = std::max(offset_, std::min(piece.offset, *until_));
      piece.bytes.resize(std::min<std::uint64_t>(piece.bytes.size(), *until_ - std::min(*until_, piece.offset)));
    }
    const bool caught_up = piece.bytes.empty();
    if (caught_up && follow_ && !size) return timer_.set_after(kFollowPeriod);
    if (caught_up && size && !until_) piece.offset = std::max(piece.offset, *size);

    const std::uint64_t dropped = piece.offset - offset_;
    const bool has_successor = caught_up && !until_ && attempt_ < launches();
    if (has_successor && dropped == 0) {
      ++attempt_;
      offset_ = 0;
      return read();
    }
    offset_ = piece.offset + piece.bytes.size();
    const bool end = caught_up && !has_successor;
    const api::Logs::Out reply{{std::move(piece.bytes)}, dropped, attempt_, is_the_fallbacks(), offset_, until_, end};
    if (end || !call_->takes_many()) return call_->reply(reply);
    call_->stream(reply);
    call_->after_flush([self = shared_from_this()] { self->read(); });
  }

  Engine& engine_;
  os::Background& thread_;
  RpcCallPtr call_;
  JobPtr job_;
  bool follow_;
  unsigned attempt_;
  std::uint64_t offset_;
  std::optional<std::uint64_t> until_;
  event::Timer timer_;
};

}  // namespace

void Logs::serve(const RpcCallPtr& call, const api::Logs::In& request) {
  look_up_own(engine_, call, {request.id}, [this, call, request](const std::vector<JobPtr>& jobs) {
    const JobRecord& record = jobs.front()->record;
    if (!record.logged) {
      return call->fail(protocol::fault(protocol::error::kInvalid, "job {} has no log: its output goes to {}",
                                        record.id,
                                        record.kind == JobKind::submit ? "its --output file" : "its caller"));
    }
    const auto reader = std::make_shared<Reader>(engine_, thread_, call, jobs.front(), request);
    call->on_hangup([reader] {});  // The connection owns it.
    reader->read();
  });
}

}  // namespace bulkhead::server
