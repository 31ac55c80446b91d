#include "cluster/bridge/log_sender.hpp"

namespace bulkhead::bridge {
namespace {

constexpr std::uint64_t kSentAsItComes = std::uint64_t{4} << 20U;

}  // namespace

Result<> LogSender::resume() {
  const std::optional<cluster::Stored> last = TRY(cluster_.last_output(id_));
  if (!last) return {};
  const auto piece = TRY(cluster::decode<cluster::LogPiece>(last->body));
  if (piece.attempt <= earlier_attempts_) return {};
  attempt_ = piece.attempt - earlier_attempts_;
  offset_ = piece.offset + piece.output.data.size();
  return {};
}

Result<bool> LogSender::send(const api::Job& local, Instant deadline) {
  const unsigned launches = local.attempts + (local.degraded ? 1 : 0);
  const auto must_wait = [&](unsigned attempt, std::uint64_t offset) {
    return !local.outcome && attempt == launches && offset >= kSentAsItComes;
  };
  while (launches > 0 && local.output_bytes != 0 && !must_wait(attempt_, offset_)) {
    const auto read = TRY(daemon_.ask<api::Logs>({.id = local.id, .attempt = attempt_, .offset = offset_}));
    if (!read && read.error().name == protocol::error::kNoSuchJob) break;
    if (!read) return cluster::try_again(read.error().message);
    if (read->attempt > launches || (read->output.data.empty() && read->dropped == 0)) break;

    const std::string& output = read->output.data;
    cluster::LogPiece piece{earlier_attempts_ + read->attempt, read->fallback, read->offset - output.size()};
    piece.is_last_for_now = must_wait(read->attempt, read->offset);
    TRY(send_in_pieces(std::move(piece), output));
    attempt_ = read->attempt;
    offset_ = read->offset;
    if (clock_now() >= deadline) return false;
  }
  return true;
}

// How much fits depends on the server's max_payload, the stream's own limit, and the escapes that the bytes need.
Result<> LogSender::send_in_pieces(cluster::LogPiece piece, std::string_view output) {
  while (true) {
    piece.output.data = output.substr(0, longest_piece_);
    const std::size_t size = piece.output.data.size();
    Result<> added = cluster_.add_output(id_, piece);
    if (!added && added.error().number == EMSGSIZE && size > 1) {
      longest_piece_ = size / 2;
      continue;
    }
    if (!added || size == output.size()) return added;
    piece.offset += size;
    output.remove_prefix(size);
  }
}

}  // namespace bulkhead::bridge
