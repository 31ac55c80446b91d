#include "client/spool.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "base/text.hpp"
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

// After a failure the bytes are still held, in memory.
Result<> Spool::append(std::string_view bytes) {
  memory_ += bytes;
  if (!bytes.empty()) ends_a_line_ = bytes.back() == '\n';
  if (memory_.size() < kMostInMemory) return {};
  if (!file_) {
    std::string path = spool_folder() + "/bulkhead-XXXXXX";
    file_.reset(::mkostemp(path.data(), O_CLOEXEC));
    if (file_) ::unlink(path.c_str());
  }
  if (!file_ || !os::write_all(file_.get(), memory_))
    return fail_errno("cannot spool to {}", printable(spool_folder()));
  filed_ += memory_.size();
  memory_.clear();
  return {};
}

Result<std::string> Spool::read(std::uint64_t offset, std::size_t most) const {
  if (offset >= filed_) return memory_.substr(offset - filed_, most);
  std::string piece(std::min<std::uint64_t>(filed_ - offset, most), '\0');
  if (::pread(file_.get(), piece.data(), piece.size(), static_cast<off_t>(offset)) != std::ssize(piece)) {
    return fail_errno("cannot read back what was spooled");
  }
  return piece;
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

}  // namespace bulkhead::client
