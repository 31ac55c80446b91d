#include "client/spool.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "base/text.hpp"
#include "base/units.hpp"
#include "os/file.hpp"

namespace bulkhead::client {
namespace {

constexpr std::size_t kPiece = 65536;
constexpr std::size_t kMostInMemory = 4 * kPiece;

std::string spool_folder() {
  const char* folder = std::getenv("TMPDIR");
  return folder != nullptr && *folder != '\0' ? folder : "/tmp";
}

}  // namespace

void Spool::append(std::string_view bytes) {
  memory_ += bytes;
  if (!bytes.empty()) ends_a_line_ = bytes.back() == '\n';
  if (memory_.size() < kMostInMemory || overflow_) return;
  if (const auto moved = move_to_file(); !moved) {
    overflow_ = text("cannot spool to {} (TMPDIR): {}", printable(spool_folder()), moved.error().message);
  }
}

Result<> Spool::move_to_file() {
  // A write at the limit would kill us with SIGXFSZ.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && size() > limit.rlim_cur) {
    return fail("`ulimit -f` limits a file to {}", format_size(limit.rlim_cur));
  }
  if (!file_) {
    std::string path = spool_folder() + "/bulkhead-XXXXXX";
    const int fd = ::mkostemp(path.data(), O_CLOEXEC);
    if (fd < 0) return fail("{}", describe_errno(errno));
    file_.reset(fd);
    ::unlink(path.c_str());
  }
  // What a failed write leaves in the file lies past `filed_`, and is never read.
  if (const auto written = os::write_all(file_.get(), memory_); !written) {
    return fail("{}", describe_errno(written.error().number));
  }
  filed_ += memory_.size();
  memory_.clear();
  return {};
}

Result<std::string> Spool::read(std::uint64_t offset, std::size_t most) const {
  if (offset >= filed_) return memory_.substr(offset - filed_, most);
  std::string piece(std::min<std::uint64_t>(filed_ - offset, most), '\0');
  const ssize_t count = ::pread(file_.get(), piece.data(), piece.size(), static_cast<off_t>(offset));
  if (count < 0) return fail_errno("cannot read back what was spooled to {}", printable(spool_folder()));
  if (count < std::ssize(piece)) return fail("what was spooled to {} has been cut short", printable(spool_folder()));
  return piece;
}

void Spool::release(std::uint64_t offset, std::size_t size) {
  if (offset >= filed_) return;
  ::fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
              static_cast<off_t>(size));
}

Result<Outlet> Outlet::open() {
  os::Pipe pipe = TRY(os::make_pipe());
  os::set_nonblocking(pipe.read_end.get());
  Outlet outlet;
  outlet.read_end_ = std::move(pipe.read_end);
  outlet.write_end_ = os::SharedFd(std::move(pipe.write_end));
  return outlet;
}

std::string Outlet::read() const {
  std::array<char, kPiece> buffer;  // NOLINT(*-member-init)
  const ssize_t count = ::read(fd(), buffer.data(), buffer.size());
  return {buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))};
}

std::string Outlet::read_rest() const {
  int size = 0;
  ::ioctl(fd(), FIONREAD, &size);
  return os::read_all(fd(), size).value_or("");
}

}  // namespace bulkhead::client
