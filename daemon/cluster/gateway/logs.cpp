#include "cli/client/invocation.hpp"
#include "cluster/gateway/jobs.hpp"

namespace bulkhead::cluster {
namespace {

// Puts a job's pieces together. It leaves out what it has had, and marks what is missing.
class LogReader {
 public:
  LogReader(const Cluster& cluster, JobId id, std::function<void(const Jobs::Piece&)> stream)
      : cluster_(cluster), id_(id), stream_(std::move(stream)) {}

  // As far as the log goes now.
  Result<> catch_up() {
    const Sequence end = TRY(cluster_.last_output(id_)).value_or(Stored()).sequence;
    while (seen_ < end) {
      const std::optional<Stored> stored = TRY(cluster_.next_output(id_, seen_ + 1));
      if (!stored) break;
      add(TRY(decode<LogPiece>(stored->body)));
      seen_ = stored->sequence;
    }
    return {};
  }

  // Once for each attempt that has passed the limit.
  bool take_pause() { return std::exchange(is_paused_, false); }

  // Later jobs may have pushed all of the output out of the stream.
  [[nodiscard]] Jobs::Piece last_piece(const api::Job& job) const {
    const std::uint64_t written = job.output_bytes.value_or(0);
    return {.dropped = written - std::min(written, total_),
            .attempt = std::max(attempt_, job.attempts + (job.degraded ? 1 : 0)),
            .fallback = job.degraded,
            .end = true};
  }

 private:
  void add(LogPiece piece) {
    if (piece.attempt > attempt_) offset_ = 0;
    const std::uint64_t end = piece.offset + piece.output.data.size();
    if (piece.attempt < attempt_ || end <= offset_) return;
    const std::uint64_t start = std::max(piece.offset, offset_);
    piece.output.data.erase(0, start - piece.offset);
    stream_({std::move(piece.output), start - offset_, piece.attempt, piece.fallback, end});
    total_ += end - offset_;
    attempt_ = piece.attempt;
    offset_ = end;
    is_paused_ = piece.is_last_for_now;
  }

  const Cluster& cluster_;
  JobId id_;
  std::function<void(const Jobs::Piece&)> stream_;
  Sequence seen_ = 0;
  unsigned attempt_ = 1;
  std::uint64_t offset_ = 0;
  std::uint64_t total_ = 0;
  bool is_paused_ = false;
};

}  // namespace

// A bridge stores a job's output before its outcome, so the state is read first.
Result<Jobs::Piece> Jobs::logs(const api::Logs::In& request, const std::function<void(const Piece&)>& stream) {
  Subscription news = TRY(cluster_.await_news(request.id));
  LogReader reader(cluster_, request.id, stream);
  while (true) {
    const api::Job job = TRY(show({request.id})).job;
    TRY(patiently([&] { return reader.catch_up(); }));
    if (reader.take_pause() && !job.output_bytes) {
      last_word_ = job.outcome ? "any further output is only on the host that ran the job"
                               : "a host sends no more output while a job runs; the rest follows at its end";
    }
    if (job.outcome || !request.follow) return reader.last_piece(job);
    if (last_word_) client::complain(*last_word_);
    last_word_.reset();
    if (job.host && job.host_is_silent) cluster_.nudge(*job.host, job.id);  // As in `wait`.
    news.next(1s);
  }
}

}  // namespace bulkhead::cluster
