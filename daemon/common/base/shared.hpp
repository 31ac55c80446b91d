#pragma once

#include <atomic>
#include <utility>

namespace bulkhead {

// A value that many owners have in common, in the room of a pointer. Copies share it, also between threads, until one
// is edited. The default takes no memory.
template <class T>
class Shared {
 public:
  Shared() = default;
  Shared(T value) {  // NOLINT(*-explicit-*)
    if (value != default_value()) node_ = new Node{std::move(value)};
  }
  Shared(const Shared& other) : node_(other.node_) {
    if (node_ != nullptr) ++node_->owners;
  }
  Shared(Shared&& other) noexcept { std::swap(node_, other.node_); }
  Shared& operator=(Shared other) noexcept {
    std::swap(node_, other.node_);
    return *this;
  }
  ~Shared() {
    if (node_ != nullptr && --node_->owners == 0) delete node_;
  }

  const T& operator*() const { return node_ != nullptr ? node_->value : default_value(); }
  const T* operator->() const { return &**this; }
  bool operator==(const Shared& other) const { return node_ == other.node_ || **this == *other; }

  // The reference lasts until this is copied.
  T& edit() {
    if (node_ == nullptr || node_->owners > 1) {
      Shared own;
      own.node_ = new Node{**this};
      std::swap(node_, own.node_);
    }
    return node_->value;
  }

 private:
  struct Node {
    T value;
    std::atomic<unsigned> owners = 1;
  };

  static const T& default_value() {
    static const T kDefault{};
    return kDefault;
  }

  Node* node_ = nullptr;
};

}  // namespace bulkhead
