// Logs. It sends one piece at a time, and reads the next only when the caller has taken it.
#include "bulkheadd/handlers/methods.hpp"
#include "common/os/file.hpp"
#include "common/os/output_log.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kPieceSize = 65536;
constexpr Duration kFollowPeriod = 50ms;

// What is known of a job's launches.
struct Launches {
  unsigned count = 0;
  bool last_is_fallback = false;
  bool last_is_over = false;
  Usage usage;

  // What a launch has written, if it is over.
  [[nodiscard]] std::optional<std::uint64_t> final_size(unsigned launch) const {
    return last_is_over || launch < count ? std::optional(usage.logged_by(launch)) : std::nullopt;
  }
};

// The next piece: read if it goes into a reply, and otherwise still in its file.
struct Reading {
  os::LogPiece piece;
  std::string bytes;
  std::optional<std::uint64_t> until;
};

struct Cursor {
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> until;
};

Reading read_piece(const std::string& folder, Cursor cursor, bool needs_end, bool takes_payloads) {
  os::LogPiece piece = os::open_log(folder, cursor.offset);
  if (needs_end) cursor.until = os::measure_log(folder).written;
  if (cursor.until) {
    piece.offset = std::max(cursor.offset, std::min(piece.offset, *cursor.until));
    piece.size = std::min(piece.size, *cursor.until - std::min(*cursor.until, piece.offset));
  }
  if (takes_payloads && piece.size > kPieceSize) return {std::move(piece), "", cursor.until};
  std::string bytes = os::read_all(piece.file.get(), std::min(piece.size, kPieceSize)).value_or("");
  return {{piece.offset, bytes.size()}, std::move(bytes), cursor.until};
}

class Logs : public Requester {
 public:
  Logs(const JobServices& services, RpcCallPtr call, LogFiles& files, const api::Logs::In& request)
      : Requester(services, std::move(call)),
        files_(files),
        job_(request.id),
        follow_(request.follow),
        takes_payloads_(request.payloads && call_->takes_many()),
        attempt_(std::max(request.attempt.value_or(1), 1U)),
        offset_(request.offset.value_or(0)),
        until_(request.until),
        timer_(services.loop, [this] { read(); }) {}

 private:
  // A job that follows another waits for it, and lends its slot as it does in Wait.
  void begin() override {
    close_at_hangup();
    const auto find = [this] { find_own({job_}, {}, [this](const lifecycle::History& history) { watch(history); }); };
    if (follow_) return nest(find);
    find();
  }

  void watch(const lifecycle::History& history) {
    const JobRecord& record = *services_.finder.record_of(job_, history);
    if (!record.logged) {
      return fail(protocol::fault(protocol::error::kInvalid, "job {} has no log: its output goes to {}", job_,
                                  record.kind == JobKind::submit ? "its --output file" : "its caller"));
    }
    tell(lifecycle::Watch{id(), {job_}, &history});
    tell(lifecycle::Seal{id()});
    if (history.jobs.contains(job_)) take_result(history.jobs.at(job_)->result);
    read();
  }

  void take_result(const JobResult& result) {
    launches_ = {result.launches(), result.fallback.has_value(), true, result.usage};
  }

  void on(const lifecycle::Deliver& result) override {
    take_result(result.report->result);
    if (timer_.is_set()) timer_.set_after(0s);
  }

  void on(const lifecycle::LastReply& release) override {
    if (release.refusal) return fail(fault_for(*release.refusal));
    is_released_ = true;
    if (last_) send_last();
  }

  void look_at_job() {
    const lifecycle::Job* job = launches_.last_is_over ? nullptr : services_.jobs.find(job_);
    if (job != nullptr)
      launches_ = {job->progress->launches(), job->progress->in_fallback, false, job->run_state->usage};
  }

  void read() {
    // Whether the attempt is over is noted before the read, or its last words could fall between the two.
    look_at_job();
    const std::optional<std::uint64_t> size = launches_.final_size(attempt_);
    // A job may write faster than its log is read, so the end is fixed at the first read.
    const bool needs_end = !follow_ && !size && !until_;
    services_.loop.offload(
        files_.thread,
        [folder = store::output_folder(files_.state_dir, job_, attempt_), cursor = Cursor{offset_, until_}, needs_end,
         takes_payloads = takes_payloads_] { return read_piece(folder, cursor, needs_end, takes_payloads); },
        while_open([this, size](Reading reading) { send(std::move(reading), size); }));
  }

  void send(Reading reading, std::optional<std::uint64_t> size) {
    os::LogPiece& piece = reading.piece;
    until_ = reading.until;
    const bool caught_up = piece.size == 0;
    if (caught_up && follow_ && !size) return timer_.set_after(launches_.last_is_over ? 0s : kFollowPeriod);
    if (caught_up && size && !until_) piece.offset = std::max(piece.offset, *size);

    const std::uint64_t dropped = piece.offset - offset_;
    const bool has_successor = caught_up && !until_ && attempt_ < launches_.count;
    if (has_successor && dropped == 0) {
      ++attempt_;
      offset_ = 0;
      return read();
    }
    offset_ = piece.offset + piece.size;
    const bool end = caught_up && !has_successor;
    const bool is_fallback = launches_.last_is_fallback && attempt_ == launches_.count;
    api::Logs::Out reply{{std::move(reading.bytes)}, dropped, attempt_, is_fallback, offset_, until_, end};
    if (end || !call_->takes_many()) {
      last_ = std::move(reply);
      if (is_released_) return send_last();
      return tell(lifecycle::GiveUp{id()});
    }
    if (piece.file) {
      reply.size = piece.size;
      return call_->stream_with_file(reply, std::move(piece.file), piece.size, while_open([this] { read(); }));
    }
    call_->stream(reply);
    call_->after_flush(while_open([this](bool has_arrived) {
      if (has_arrived) read();
    }));
  }

  void send_last() {
    call_->reply(*last_);
    close();
  }

  LogFiles& files_;
  JobId job_;
  bool follow_;
  bool takes_payloads_;
  unsigned attempt_;
  std::uint64_t offset_;
  std::optional<std::uint64_t> until_;
  Launches launches_;
  std::optional<api::Logs::Out> last_;  // It waits for the caller's own slot.
  bool is_released_ = false;
  event::Timer timer_;
};

}  // namespace

void logs(const JobServices& services, LogFiles& files, const RpcCallPtr& call, const api::Logs::In& request) {
  services.requesters.open(std::make_unique<Logs>(services, call, files, request));
}

}  // namespace bulkhead::server
