#include "keeper/upgrade/handover.hpp"

#include <unistd.h>

#include "common/base/packed.hpp"
#include "common/base/text.hpp"
#include "common/os/disk_space.hpp"
#include "common/os/file.hpp"
#include "common/os/sealed_file.hpp"
#include "common/systemd/log.hpp"

namespace bulkhead::keeper {
namespace {

// The file is the mark, a block with the sealed record, and spare room. What 0.1.0 stored is the sealed record alone.
constexpr std::string_view kMark = "handover";

constexpr std::size_t kLeastRoom = std::size_t{256} << 10U;
constexpr std::size_t kRoomForAResult = 2048;  // Apart from its note.
constexpr Duration kRetryPeriod = 1min;

std::optional<Handover> parse(std::string_view contents) {
  if (!contents.starts_with(kMark)) return packed::unpack_sealed<Handover>(contents);
  contents.remove_prefix(kMark.size());
  const auto record = packed::take_block(contents);
  return record ? packed::unpack_sealed<Handover>(*record) : std::nullopt;
}

void drop_output(Ended& result) {
  result.usage.output_dropped += result.stdout.size() + result.stderr.size();
  result.usage.output_failure = "its output was lost when the keeper stopped and could not save it";
  result.stdout = {};
  result.stderr = {};
}

Ended with_output_inside(const HeldResult& result) {
  Ended ended = result.ended;
  bool is_whole = true;
  const auto read = [&](const os::SharedFd& file) {
    const auto output = os::map_sealed_file(file.get());
    if (!output) is_whole = false;
    return output.value_or(Payload());
  };
  if (ended.stdout_enclosed) ended.stdout = read(result.files.front());
  if (ended.stderr_enclosed) ended.stderr = read(result.files.back());
  ended.stdout_enclosed = false;
  ended.stderr_enclosed = false;
  if (!is_whole) drop_output(ended);
  return ended;
}

}  // namespace

Result<std::optional<Handover>> HandoverFile::take() {
  if (!os::exists(path_)) return std::nullopt;
  const std::string contents = TRY(os::read_file(path_));
  std::optional<Handover> handover = parse(contents);
  const os::Fd file = TRY(os::open_file(path_, O_WRONLY));
  // A file system that copies on write may have no room even for the blank.
  const bool is_blank =
      !handover || (os::write_all(file.get(), std::string(kMark.size(), '\0')) && ::fsync(file.get()) == 0);
  if (!is_blank) {
    if (::unlink(path_.c_str()) != 0) return fail_errno("cannot remove {}", path_);
    TRY(os::sync_folder_of(path_));
  }
  // Room that a busy time needed is given back. Results that are taken over may need it again.
  if (contents.size() > kLeastRoom && (!handover || handover->results.empty())) {
    [[maybe_unused]] const int cut = ::ftruncate(file.get(), kLeastRoom);
  }
  return handover;
}

void HandoverFile::reserve(std::size_t results, std::size_t bytes_of_notes) {
  const std::size_t needed = results * kRoomForAResult + bytes_of_notes;
  const Instant retry_at = retry_at_;
  const bool is_retry = retry_at != kNever && clock_now() >= retry_at;
  if (needed < requested_ && !is_retry) return;
  retry_at_ = kNever;
  requested_ = std::max(2 * needed, kLeastRoom);
  thread_.post([this, size = requested_] {
    const auto allocated = allocate(size);
    if (allocated) return;
    sd::log(sd::Level::warning, allocated.error().message + "; if the keeper stops now, it may lose results");
    retry_at_ = clock_now() + kRetryPeriod;
  });
}

Result<> HandoverFile::allocate(std::size_t size) const {
  const os::Fd file = TRY(os::open_file(path_, O_RDWR | O_CREAT));
  errno = os::take_disk_space(file.get(), size);
  if (errno != 0) return fail_errno("cannot reserve room in {}", printable(path_));
  return {};
}

Result<> HandoverFile::write(const Handover& handover) const {
  std::string contents(kMark);
  const std::size_t start = packed::begin_block(contents);
  contents += packed::pack_sealed(handover);
  packed::end_block(contents, start);
  const os::Fd file = TRY(os::open_file(path_, O_WRONLY | O_CREAT));
  if (!os::write_all(file.get(), contents) || ::fsync(file.get()) != 0) {
    return fail_errno("cannot write {}", printable(path_));
  }
  return os::sync_folder_of(path_);
}

Result<> HandoverFile::leave(const Lineage& lineage, const Results& results) {
  thread_.wait();
  Handover handover{lineage};
  for (const auto& [id, result] : results.all()) handover.results.push_back(with_output_inside(result));
  const auto whole = write(handover);
  if (whole) return {};

  std::size_t shortened = 0;
  for (Ended& result : handover.results) {
    if (result.stdout.empty() && result.stderr.empty()) continue;
    drop_output(result);
    ++shortened;
  }
  // A file system that copies on write needs new blocks even to overwrite, and has them once the room is given up.
  const auto free_room = [&] {
    const auto file = os::open_file(path_, O_WRONLY | O_TRUNC);
    return file && ::fsync(file->get()) == 0;
  };
  const bool is_written = (shortened > 0 && write(handover)) || (free_room() && write(handover));
  if (!is_written) {
    return fail("{}; {} that no daemon has taken will be lost", whole.error().message,
                count_of(handover.results.size(), "result"));
  }
  if (shortened == 0) return {};
  sd::log(sd::Level::warning, text("{}; it now has the results, without the output of {}", whole.error().message,
                                   count_of(shortened, "job")));
  return {};
}

}  // namespace bulkhead::keeper
