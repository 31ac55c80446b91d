#include "common/os/output_log.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "common/base/units.hpp"
#include "common/os/file.hpp"

namespace bulkhead::os {
namespace {

// The first two segments are the start; the others rotate. So at least half of the limit is always the end.
constexpr std::size_t kSegments = 6;
constexpr std::size_t kHeadSegments = 2;

std::string segment_path(const std::string& folder, std::uint64_t offset) { return text("{}/{}", folder, offset); }

std::vector<std::uint64_t> segments_in(const std::string& folder) {
  std::vector<std::uint64_t> starts;
  for (const std::string& name : list_folder(folder, Entries::files)) {
    if (const auto start = parse_integer<std::uint64_t>(name)) starts.push_back(*start);
  }
  std::ranges::sort(starts);
  return starts;
}

}  // namespace

LogWriter LogWriter::resume(std::string folder, std::uint64_t limit, std::uint64_t total) {
  LogWriter log(std::move(folder), limit);
  log.total_ = total;
  for (const std::uint64_t start : segments_in(log.folder_)) {
    struct stat status {};
    const std::string path = segment_path(log.folder_, start);
    if (::stat(path.c_str(), &status) != 0) continue;
    const auto size = static_cast<std::uint64_t>(status.st_size);
    log.segments_.push_back({start, size});
    log.kept_ += size;
    const bool takes_more = start + size == total && size < log.segment_size();
    log.current_ = takes_more ? open_file(path, O_WRONLY | O_APPEND).value_or(Fd()) : Fd();
  }
  return log;
}

std::uint64_t LogWriter::segment_size() const { return std::max<std::uint64_t>(limit_ / kSegments, 1); }

void LogWriter::append(std::string_view bytes) {
  while (!bytes.empty() && (current_ || open_segment())) {
    Segment& segment = segments_.back();
    const ssize_t count = ::write(current_.get(), bytes.data(), std::min(bytes.size(), segment_size() - segment.size));
    if (count <= 0) break;
    bytes.remove_prefix(count);
    total_ += count;
    kept_ += count;
    segment.size += count;
    if (segment.size == segment_size()) current_.reset();
  }
  if (bytes.empty()) return;
  total_ += bytes.size();
  current_.reset();
}

bool LogWriter::open_segment() {
  if (segments_.empty()) ::mkdir(folder_.c_str(), 0700);
  const bool last_is_empty = !segments_.empty() && segments_.back().size == 0;
  if (last_is_empty || segments_.size() == kSegments) {
    const auto doomed = last_is_empty ? segments_.end() - 1 : segments_.begin() + kHeadSegments;
    ::unlink(segment_path(folder_, doomed->offset).c_str());
    kept_ -= doomed->size;
    segments_.erase(doomed);
  }
  current_ = open_file(segment_path(folder_, total_), O_WRONLY | O_CREAT | O_TRUNC).value_or(Fd());
  if (current_) segments_.push_back({total_, 0});
  return static_cast<bool>(current_);
}

LogSize measure_log(const std::string& folder) {
  LogSize size;
  for (const std::uint64_t start : segments_in(folder)) {
    struct stat status {};
    if (::stat(segment_path(folder, start).c_str(), &status) == 0)
      size = {start + status.st_size, size.kept + status.st_size};
  }
  return size;
}

LogPiece open_log(const std::string& folder, std::uint64_t offset) {
  for (const std::uint64_t start : segments_in(folder)) {
    auto file = open_file(segment_path(folder, start), O_RDONLY);
    struct stat status {};
    if (!file || ::fstat(file->get(), &status) != 0) continue;
    const std::uint64_t from = std::max(start, offset);
    const std::uint64_t end = start + status.st_size;
    if (from >= end || ::lseek(file->get(), static_cast<off_t>(from - start), SEEK_SET) < 0) continue;
    return {from, end - from, std::move(*file)};
  }
  return {offset};
}

}  // namespace bulkhead::os
