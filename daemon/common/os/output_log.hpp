// A job's captured output: a folder of append-only files, each named by the offset of its first byte. Past the limit,
// files are deleted from the middle, so the start and the end remain and a reader never sees one change under it.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "common/os/fd.hpp"

namespace bulkhead::os {

class LogWriter {
 public:
  // The folder is made with the first byte.
  LogWriter(std::string folder, std::uint64_t limit) : folder_(std::move(folder)), limit_(limit) {}

  // Goes on with a log to which another writer has appended `total` bytes.
  static LogWriter resume(std::string folder, std::uint64_t limit, std::uint64_t total);

  // What cannot be written, for want of space, counts as dropped.
  void append(std::string_view bytes);

  [[nodiscard]] const std::string& folder() const { return folder_; }
  [[nodiscard]] std::uint64_t total() const { return total_; }
  [[nodiscard]] std::uint64_t dropped() const { return total_ - kept_; }

 private:
  struct Segment {
    std::uint64_t offset;
    std::uint64_t size;
  };

  [[nodiscard]] std::uint64_t segment_size() const;
  bool open_segment();

  std::string folder_;
  std::uint64_t limit_;
  std::uint64_t total_ = 0;
  std::uint64_t kept_ = 0;
  std::deque<Segment> segments_;
  Fd current_;
};

// The bytes from one offset to the end of their file.
struct LogPiece {
  std::uint64_t offset = 0;  // Past the one that was asked for if bytes were dropped there.
  std::uint64_t size = 0;    // Zero at the end.
  Fd file = {};              // Positioned at them.
};

LogPiece open_log(const std::string& folder, std::uint64_t offset);

struct LogSize {
  std::uint64_t written = 0;
  std::uint64_t kept = 0;
};
LogSize measure_log(const std::string& folder);

}  // namespace bulkhead::os
