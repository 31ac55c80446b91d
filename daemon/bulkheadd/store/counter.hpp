#pragma once

// A file that holds one number. It has a fixed width, so rewriting it in place needs no free space.

#include <unistd.h>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/os/file.hpp"

namespace bulkhead::store {

// 0 if there is none.
template <class T>
T read_counter(int file) {
  return parse_integer<T>(trim(os::read_all(file, 32).value_or(""))).value_or(0);
}

// Leaves the cause of a failure in errno.
inline bool write_counter(int file, std::uint64_t value) {
  const std::string line = text("{:020}\n", value);
  return ::pwrite(file, line.data(), line.size(), 0) == std::ssize(line);
}

}  // namespace bulkhead::store
