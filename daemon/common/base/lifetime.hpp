#pragma once

#include <memory>
#include <utility>

namespace bulkhead {

// Guards the callbacks of an object that they may outlive.
class Lifetime {
 public:
  // The result does nothing, and returns an empty value, once this has ended or is gone.
  template <class Use>
  auto guard(Use use) const {
    return [alive = std::weak_ptr(alive_), use = std::move(use)](auto... arguments) {
      using Value = decltype(use(std::move(arguments)...));
      return alive.expired() ? Value() : use(std::move(arguments)...);
    };
  }

  void end() { alive_.reset(); }

 private:
  std::shared_ptr<char> alive_ = std::make_shared<char>();
};

}  // namespace bulkhead
