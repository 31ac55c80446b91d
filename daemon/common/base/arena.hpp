#pragma once

#include <sanitizer/asan_interface.h>

#include <memory>
#include <memory_resource>
#include <vector>

namespace bulkhead {

// Room for very many objects of one type that outlive the short-lived ones made beside them. From malloc, the holes
// between them would take a fifth more.
template <class T>
class Arena {
 public:
  T& make() {
    if (free_.empty()) free_.push_back(static_cast<T*>(memory_.allocate(sizeof(T), alignof(T))));
    T* place = free_.back();
    free_.pop_back();
    ++in_use_;
    ASAN_UNPOISON_MEMORY_REGION(place, sizeof(T));
    return *std::construct_at(place);
  }

  void destroy(T& object) {
    std::destroy_at(&object);
    ASAN_POISON_MEMORY_REGION(&object, sizeof(T));
    free_.push_back(&object);
    if (--in_use_ > 0 || free_.size() <= kMostKeptIdle) return;
    free_ = std::vector<T*>();
    memory_.release();
  }

 private:
  static constexpr std::size_t kMostKeptIdle = 1000;

  std::pmr::monotonic_buffer_resource memory_;
  std::vector<T*> free_;
  std::size_t in_use_ = 0;
};

}  // namespace bulkhead
