#include "cli/output/spool.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdlib>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/os/file.hpp"

namespace bulkhead::client {
namespace {

constexpr std::size_t kMostInMemory = 262144;
// The page cache takes aligned blocks in large folios, which costs a third less.
constexpr std::size_t kBlock = kMostInMemory / 2;

std::string spool_folder() {
  const char* folder = std::getenv("TMPDIR");
  return folder != nullptr && *folder != '\0' ? folder : "/tmp";
}

}  // namespace

void widen_pipe(int pipe, std::size_t size) {
  const int width = static_cast<int>(size);
  if (::fcntl(pipe, F_GETPIPE_SZ) < width) ::fcntl(pipe, F_SETPIPE_SZ, width);
}

void Spool::append(std::string_view bytes) {
  if (!bytes.empty()) ends_a_line_ = bytes.back() == '\n';
  const std::size_t total = memory_.size() + bytes.size();
  if (overflow_ || total < (file_ ? kBlock : kMostInMemory)) {
    memory_ += bytes;
    return;
  }
  std::string_view blocks = bytes.substr(0, bytes.size() - total % kBlock);
  const std::string_view rest = bytes.substr(blocks.size());
  if (!memory_.empty()) blocks = memory_.append(blocks);
  if (const auto added = add_to_file(blocks); added) {
    memory_.clear();
  } else {
    overflow_ = text("cannot spool to {} (TMPDIR): {}", printable(spool_folder()), added.error().message);
    if (memory_.empty()) memory_ = blocks;
  }
  memory_ += rest;
}

Result<> Spool::add_to_file(std::string_view bytes) {
  // A write at the limit would kill us with SIGXFSZ.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && filed_ + bytes.size() > limit.rlim_cur) {
    return fail("`ulimit -f` limits a file to {}", format_size(limit.rlim_cur));
  }
  if (!file_) {
    std::string path = spool_folder() + "/bulkhead-XXXXXX";
    const int fd = ::mkostemp(path.data(), O_CLOEXEC);
    if (fd < 0) return fail("{}", describe_errno(errno));
    file_.reset(fd);
    ::unlink(path.c_str());
  }
  // This spares ext4 its bookkeeping for each page. If there is no room, the write says so.
  ::fallocate(file_.get(), FALLOC_FL_KEEP_SIZE, static_cast<off_t>(filed_), std::ssize(bytes));
  // What a failed write leaves in the file lies past `filed_`, and is never read.
  if (const auto written = os::write_all(file_.get(), bytes); !written) {
    return fail("{}", describe_errno(written.error().number));
  }
  filed_ += bytes.size();
  return {};
}

Result<std::string_view> Spool::read(std::uint64_t offset, std::size_t most, std::string& buffer) const {
  const std::span<char> piece =
      room_in(buffer, std::min<std::uint64_t>((offset < filed_ ? filed_ : size()) - offset, most));
  if (offset >= filed_)
    return std::string_view(piece.data(), memory_.copy(piece.data(), piece.size(), offset - filed_));
  const ssize_t count = ::pread(file_.get(), piece.data(), piece.size(), static_cast<off_t>(offset));
  if (count < 0) return fail_errno("cannot read back what was spooled to {}", printable(spool_folder()));
  if (count < std::ssize(piece)) return fail("what was spooled to {} has been cut short", printable(spool_folder()));
  return std::string_view(piece.data(), piece.size());
}

ssize_t Spool::splice(std::uint64_t offset, int pipe) const {
  auto from = static_cast<loff_t>(offset);
  return offset < filed_ ? ::splice(file_.get(), &from, pipe, nullptr, filed_ - offset, SPLICE_F_NONBLOCK) : 0;
}

bool Spool::has_ample_room() const {
  constexpr std::uint64_t kMargin = std::uint64_t{1} << 30U;
  struct statvfs disk {};
  return file_ && !overflow_ && ::fstatvfs(file_.get(), &disk) == 0 && disk.f_bavail * disk.f_frsize > filed_ + kMargin;
}

void Spool::release_before(std::uint64_t offset) {
  constexpr std::uint64_t kLongStep = std::uint64_t{16} << 20U;
  const std::uint64_t size = std::min(offset, filed_) - released_;
  if (size == 0 || (size < kLongStep && has_ample_room())) return;
  ::fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(released_),
              static_cast<off_t>(size));
  released_ += size;
}

Result<Outlet> Outlet::open() {
  os::Pipe pipe = TRY(os::make_pipe());
  os::set_nonblocking(pipe.read_end.get());
  Outlet outlet;
  outlet.read_end_ = std::move(pipe.read_end);
  outlet.write_end_ = os::SharedFd(std::move(pipe.write_end));
  return outlet;
}

// Pipes count against a limit of the user's, so only one that fills up is widened.
std::string_view Outlet::read(std::string& buffer) {
  const std::span<char> room = room_in(buffer, width_);
  const std::size_t count = std::max<ssize_t>(::read(fd(), room.data(), room.size()), 0);
  if (count == kUsualWidth && width_ == kUsualWidth) {
    width_ = 4 * kUsualWidth;
    widen_pipe(fd(), width_);
  }
  return {room.data(), count};
}

std::string Outlet::read_rest() const {
  int size = 0;
  ::ioctl(fd(), FIONREAD, &size);
  return os::read_all(fd(), size).value_or("");
}

}  // namespace bulkhead::client
