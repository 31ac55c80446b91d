#pragma once

#include <gtest/gtest.h>

#include "common/os/file.hpp"

namespace bulkhead::store {

class ScratchFolder {
 public:
  ScratchFolder() = default;
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { os::remove_tree(path_); }

  // The store makes it.
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_ = text("{}bulkhead-{:x}", testing::TempDir(), os::random_number());
};

}  // namespace bulkhead::store
