#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

namespace bulkhead::store {

// Which blocks may have a token, in eight bytes for each. An index on disk would take half as much again as the blocks,
// and random tokens would cost it a page each.
class TokenIndex {
 public:
  struct Entry {
    std::uint64_t hash = 0;
    std::uint64_t block = 0;
  };

  static Entry entry_for(std::string_view token, std::uint64_t block) {
    return {std::hash<std::string_view>()(token), block};
  }

  void add(Entry entry) {
    if (buckets_.empty()) buckets_.resize(kBuckets);
    Bucket& bucket = buckets_[entry.hash % kBuckets];
    if (bucket.size() == bucket.capacity()) bucket.reserve(bucket.size() + bucket.size() / 4 + 4);
    bucket.push_back(slot_of(entry));
    ++size_;
  }

  // It must have been added.
  void remove(Entry entry) {
    Bucket& bucket = buckets_[entry.hash % kBuckets];
    bucket.erase(std::ranges::find(bucket, slot_of(entry)));
    if (--size_ == 0) buckets_.clear();
  }

  [[nodiscard]] std::vector<std::uint64_t> blocks_for(std::string_view token) const {
    std::vector<std::uint64_t> blocks;
    if (buckets_.empty()) return blocks;
    const Entry wanted = entry_for(token, 0);
    for (const std::uint64_t slot : buckets_[wanted.hash % kBuckets]) {
      if ((slot & ~kBlockBits) == slot_of(wanted)) blocks.push_back(slot & kBlockBits);
    }
    return blocks;
  }

 private:
  using Bucket = std::vector<std::uint64_t>;

  static constexpr std::size_t kBuckets = 4096;
  static constexpr std::uint64_t kBlockBits = (std::uint64_t{1} << 44U) - 1;  // The others are of the hash.

  static std::uint64_t slot_of(Entry entry) { return (entry.hash & ~kBlockBits) | entry.block; }

  std::vector<Bucket> buckets_;
  std::size_t size_ = 0;
};

}  // namespace bulkhead::store
