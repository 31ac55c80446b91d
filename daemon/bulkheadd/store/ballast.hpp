#pragma once

#include <cstdint>
#include <string>

#include "common/os/fd.hpp"

namespace bulkhead::store {

// A file that does nothing but take space, which it gives up when outcomes must be recorded on a full disk.
class Ballast {
 public:
  // It has what an earlier daemon left of it, and takes no more until `refill`.
  explicit Ballast(const std::string& state_dir);

  [[nodiscard]] bool is_whole() const { return held_ >= size_; }

  // Frees up to `bytes`, and tells whether there were any. What is not needed yet stays, or others would take it.
  bool give_up(std::uint64_t bytes);

  // Whether `refill` may succeed, once `freed` more bytes are free.
  [[nodiscard]] bool would_fit(std::uint64_t freed) const;

  // Succeeds only if a margin is left beside it, so that a disk that is nearly full does not flap.
  [[nodiscard]] bool refill();

 private:
  [[nodiscard]] std::uint64_t margin() const { return size_ / 4; }
  void cut_to(std::uint64_t size);

  std::string folder_;
  os::Fd file_;
  std::uint64_t size_ = 0;
  std::uint64_t held_ = 0;
};

}  // namespace bulkhead::store
