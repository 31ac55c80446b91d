#include "cli/batch/batch_writer.hpp"

namespace bulkhead::client {

Result<> BatchWriter::write_some() {
  constexpr int kMostRounds = 64;
  for (int rounds = 0; rounds < kMostRounds && !empty(); ++rounds) {
    TRY(note_failure(outbox_.write_some()));
    if (!outbox_.empty()) break;
    TRY(note_failure(refill()));
  }
  return {};
}

Result<> BatchWriter::finish() {
  while (!empty()) {
    TRY(note_failure(outbox_.finish()));
    TRY(note_failure(refill()));
  }
  return {};
}

Result<> BatchWriter::note_failure(Result<> result) {
  if (!result) has_failed_ = true;
  return result;
}

// The outbox is empty, so all before the first parcel has been written.
Result<> BatchWriter::refill() {
  while (outbox_.empty() && !parcels_.empty()) {
    Parcel& parcel = parcels_.front();
    if (parcel.tagger && tagged_ < parcel.bytes.size()) {
      TRY(tag_a_piece(parcel));
    } else if (!parcel.tagger && parcel.bytes.size() > 0) {
      outbox_.add(parcel.destination, std::exchange(parcel.bytes, {}));
    } else {
      const std::string log_line = std::move(parcel.log_line);
      parcels_.pop_front();
      tagged_ = 0;
      TRY(write_to_log(log_line));
    }
  }
  return {};
}

Result<> BatchWriter::tag_a_piece(Parcel& parcel) {
  constexpr std::size_t kRead = 32768;
  const Result<std::string_view> piece = parcel.bytes.read(tagged_, kRead, buffer_);
  if (!piece) {
    tagged_ = parcel.bytes.size();
    return Failure(piece.error());
  }
  std::string_view rest = *piece;
  outbox_.add(parcel.destination, parcel.tagger->take(rest, 2 * kRead));
  tagged_ += piece->size() - rest.size();
  parcel.bytes.release_before(tagged_);
  return {};
}

// After a failure, an item's output may be missing.
Result<> BatchWriter::write_to_log(std::string_view line) {
  if (line.empty() || has_failed_) return {};
  if (!log_->is_on_stdout()) return log_->append(line);
  outbox_.add(STDOUT_FILENO, line);
  return {};
}

}  // namespace bulkhead::client
