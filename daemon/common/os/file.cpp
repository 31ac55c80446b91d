#include "common/os/file.hpp"

#include <dirent.h>
#include <ftw.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "common/base/invariant.hpp"
#include "common/base/text.hpp"

namespace bulkhead::os {
namespace {

constexpr mode_t kPrivate = 0600;

Failure about(const char* action, const std::string& path, const Error& error) {
  errno = error.number;
  return fail_errno("cannot {} {}", action, printable(path));
}

}  // namespace

Result<Fd> open_file(const std::string& path, int flags, int at) {
  Fd fd(::openat(at, path.c_str(), flags | O_CLOEXEC | O_NOCTTY, kPrivate));
  if (!fd) return fail_errno("cannot open {}", printable(path));
  return fd;
}

Result<std::string> read_all(int fd, std::size_t limit, std::size_t expected) {
  std::string contents;
  contents.reserve(expected);
  std::array<char, 16384> buffer;  // NOLINT(*-member-init)
  while (contents.size() < limit) {
    const ssize_t count = ::read(fd, buffer.data(), std::min(buffer.size(), limit - contents.size()));
    if (count == 0) break;
    if (count < 0) return fail_errno("cannot read");
    contents.append(buffer.data(), count);
  }
  return contents;
}

Result<> write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count < 0) return fail_errno("cannot write");
    bytes.remove_prefix(count);
  }
  return {};
}

void prefetch(const std::string& path, off_t size) {
  constexpr off_t kStep = 131072;  // The kernel cuts a request to the disk's read-ahead, which is this by default.
  const auto file = open_file(path, O_RDONLY);
  for (off_t offset = 0; file && offset < size; offset += kStep) {
    ::posix_fadvise(file->get(), offset, kStep, POSIX_FADV_WILLNEED);
  }
}

Result<Fd> memory_file(std::string_view bytes) {
  Fd file(::memfd_create("bulkhead", MFD_CLOEXEC));
  if (!file) return fail_errno("cannot make a file in memory");
  TRY(write_all(file.get(), bytes));
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

Result<std::string> read_file(const std::string& path, int at) {
  const Fd fd = TRY(open_file(path, O_RDONLY, at));
  auto contents = read_all(fd.get(), SIZE_MAX);
  if (!contents) return about("read", path, contents.error());
  return contents;
}

Result<> write_file(const std::string& path, std::string_view contents, int at) {
  const Fd fd = TRY(open_file(path, O_WRONLY, at));
  if (const auto written = write_all(fd.get(), contents); !written) return about("write", path, written.error());
  return {};
}

Result<> replace_file(const std::string& path, std::string_view contents) {
  const std::string draft = path + ".new";
  const Fd fd = TRY(open_file(draft, O_WRONLY | O_CREAT | O_TRUNC));
  if (const auto written = write_all(fd.get(), contents); !written) return about("write", path, written.error());
  if (::fsync(fd.get()) != 0 || ::rename(draft.c_str(), path.c_str()) != 0) {
    return fail_errno("cannot write {}", printable(path));
  }
  return sync_folder_of(path);
}

Result<> sync_folder_of(const std::string& path) {
  const Fd folder = TRY(open_file(parent_of(path), O_RDONLY | O_DIRECTORY));
  if (::fsync(folder.get()) != 0) return fail_errno("cannot sync the folder of {}", printable(path));
  return {};
}

Result<Fd> lock_file(const std::string& path) {
  Fd fd = TRY(open_file(path, O_RDWR | O_CREAT | O_NOFOLLOW));
  // Unlike flock, a record lock is not inherited by a child that has yet to exec.
  struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (::fcntl(fd.get(), F_SETLK, &whole) != 0) return fail_errno("cannot lock {}", printable(path));
  return fd;
}

std::optional<pid_t> lock_holder(const std::string& path) {
  const auto fd = open_file(path, O_RDONLY);
  struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (!fd || ::fcntl(fd->get(), F_GETLK, &whole) != 0 || whole.l_type == F_UNLCK) return std::nullopt;
  return whole.l_pid;
}

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

std::string parent_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, std::max<std::size_t>(slash, 1));
}

Result<std::string> absolute_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  if (::realpath(path.c_str(), resolved.data()) == nullptr) return fail_errno("cannot find {}", printable(path));
  return resolved.data();
}

Result<> make_folders(const std::string& path, unsigned mode) {
  if (exists(path)) return {};
  if (const std::string parent = parent_of(path); parent != path) TRY(make_folders(parent, 0755));
  if (::mkdir(path.c_str(), mode) != 0 && errno != EEXIST) return fail_errno("cannot make {}", printable(path));
  return {};
}

void remove_tree(const std::string& path) {
  const auto remove_one = [](const char* entry, const struct stat*, int, FTW*) {
    static_cast<void>(std::remove(entry));
    return 0;
  };
  ::nftw(path.c_str(), remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

std::vector<std::string> list_folder(const std::string& path, Entries kind) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir(path.c_str()), ::closedir);
  while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr) {
    const bool wanted = entry->d_type == DT_UNKNOWN || (entry->d_type == DT_DIR) == (kind == Entries::folders);
    const std::string_view name = entry->d_name;
    if (wanted && name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

Result<std::string> sibling_program(std::string_view name) {
  // The link still names the folder after an upgrade has replaced this program.
  std::array<char, PATH_MAX> self{};
  if (::readlink("/proc/self/exe", self.data(), self.size() - 1) < 0) return fail_errno("cannot read /proc/self/exe");
  return text("{}/{}", parent_of(self.data()), name);
}

std::uint64_t random_number() {
  std::uint64_t number = 0;
  const ssize_t count = ::getrandom(&number, sizeof number, 0);
  INVARIANT(count == sizeof number);
  return number;
}

}  // namespace bulkhead::os
