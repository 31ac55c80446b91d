#pragma once

#include <memory>

namespace bulkhead {

// A value that most of its many owners leave at the default. Until it is edited, it takes the room of a pointer.
template <class T>
class Lazy {
 public:
  const T& operator*() const { return value_ ? *value_ : default_value(); }
  const T* operator->() const { return &**this; }

  T& edit() {
    if (!value_) value_ = std::make_unique<T>();
    return *value_;
  }

  [[nodiscard]] bool was_edited() const { return value_ != nullptr; }

 private:
  static const T& default_value() {
    static const T kDefault{};
    return kDefault;
  }

  std::unique_ptr<T> value_;
};

}  // namespace bulkhead
