#pragma once

#include <algorithm>
#include <vector>

#include "common/base/invariant.hpp"

namespace bulkhead {

// An ordered set in blocks, for queues of millions. Unlike std::set it takes no more room than its values, allocates
// nothing while it stays small, and can tell a value's place without visiting those before it.
template <class T, class Less>
class SortedList {
  using Block = std::vector<T>;

 public:
  class Iterator {
   public:
    Iterator(const Block* block, std::size_t index) : block_(block), index_(index) {}

    const T& operator*() const { return (*block_)[index_]; }
    bool operator==(const Iterator&) const = default;

    Iterator& operator++() {
      if (++index_ == block_->size()) *this = {block_ + 1, 0};
      return *this;
    }

   private:
    const Block* block_;
    std::size_t index_;
  };

  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] const T& front() const { return blocks_.front().front(); }
  [[nodiscard]] Iterator begin() const { return empty() ? end() : Iterator(blocks_.data(), 0); }
  [[nodiscard]] Iterator end() const { return {blocks_.data() + blocks_.size(), 0}; }

  template <class Key>
  [[nodiscard]] Iterator lower_bound(const Key& key) const {
    if (empty()) return end();
    const Block& block = blocks_[block_of(key)];
    const std::size_t index = index_in(block, key);
    return index == block.size() ? end() : Iterator(&block, index);
  }

  template <class Key>
  [[nodiscard]] std::size_t count_before(const Key& key) const {
    if (empty()) return 0;
    const std::size_t last = block_of(key);
    std::size_t count = index_in(blocks_[last], key);
    for (std::size_t number = 0; number < last; ++number) count += blocks_[number].size();
    return count;
  }

  void insert(T value) {
    const bool goes_last = empty() || Less()(blocks_.back().back(), value);
    ++size_;
    if (goes_last) {
      if (blocks_.empty() || blocks_.back().size() == kBlockSize) blocks_.emplace_back();
      return blocks_.back().push_back(std::move(value));
    }
    if (const std::size_t number = block_of(value); blocks_[number].size() == kBlockSize) split(number);
    Block& block = blocks_[block_of(value)];
    const std::size_t index = index_in(block, value);
    block.insert(block.begin() + index, std::move(value));
  }

  // The value must be in the list.
  template <class Key>
  T take(const Key& key) {
    INVARIANT(!empty());
    const std::size_t number = block_of(key);
    Block& block = blocks_[number];
    const auto place = block.begin() + index_in(block, key);
    INVARIANT(place != block.end() && !Less()(key, *place));
    T value = std::move(*place);
    block.erase(place);
    --size_;
    if (block.empty() && !empty()) blocks_.erase(blocks_.begin() + number);
    return value;
  }

 private:
  static constexpr std::size_t kBlockSize = 256;

  // The first that ends at or after `key`, or else the last.
  template <class Key>
  [[nodiscard]] std::size_t block_of(const Key& key) const {
    const auto ends_before = [&](const Block& block) { return Less()(block.back(), key); };
    return std::partition_point(blocks_.begin(), blocks_.end() - 1, ends_before) - blocks_.begin();
  }

  template <class Key>
  static std::size_t index_in(const Block& block, const Key& key) {
    return std::lower_bound(block.begin(), block.end(), key, Less()) - block.begin();
  }

  void split(std::size_t number) {
    Block& lower = blocks_[number];
    Block upper(std::make_move_iterator(lower.begin() + kBlockSize / 2), std::make_move_iterator(lower.end()));
    lower.resize(kBlockSize / 2);
    blocks_.insert(blocks_.begin() + number + 1, std::move(upper));
  }

  std::vector<Block> blocks_;  // None is empty, unless it is the only one.
  std::size_t size_ = 0;
};

}  // namespace bulkhead
