// Whole-file operations. All of them may block, except on kernel file systems.
#pragma once

#include <fcntl.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.hpp"
#include "common/os/fd.hpp"

namespace bulkhead::os {

// A relative `path` starts at the folder `at`.
Result<Fd> open_file(const std::string& path, int flags, int at = AT_FDCWD);
Result<std::string> read_file(const std::string& path, int at = AT_FDCWD);

// Writes to a file that exists, such as a cgroup's.
Result<> write_file(const std::string& path, std::string_view contents, int at = AT_FDCWD);

// After a power cut the file has its old contents or the new ones.
Result<> replace_file(const std::string& path, std::string_view contents);
Result<> sync_folder_of(const std::string& path);

// Has the kernel start to read a file into its cache, from start to end.
void prefetch(const std::string& path, off_t size);

// Each job needs its own: all who share an open file share its flags and its locks.
inline Result<Fd> open_dev_null() { return open_file("/dev/null", O_RDWR); }

// An unnamed file that holds `bytes`, to be read from its start.
Result<Fd> memory_file(std::string_view bytes);

Result<std::string> read_all(int fd, std::size_t limit, std::size_t expected = 0);
Result<> write_all(int fd, std::string_view bytes);

// Fails with EWOULDBLOCK while another process holds the lock, which ends with that process.
Result<Fd> lock_file(const std::string& path);

// A process that has a record lock on some of the file. Asking drops the locks that this process has on it.
std::optional<pid_t> lock_holder(const std::string& path);

bool exists(const std::string& path);
std::string parent_of(const std::string& path);
Result<std::string> absolute_path(const std::string& path);
Result<> make_folders(const std::string& path, unsigned mode);
void remove_tree(const std::string& path);

// Names, in no order. Empty if the folder cannot be read.
enum class Entries { files, folders };
std::vector<std::string> list_folder(const std::string& path, Entries kind);

// The path of another of bulkhead's programs, which are installed side by side.
Result<std::string> sibling_program(std::string_view name);

std::uint64_t random_number();

}  // namespace bulkhead::os
