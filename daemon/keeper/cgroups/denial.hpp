// Why the kernel did not grant something. The cure is kept apart from the cause, since `doctor` shows it by itself.
#pragma once

#include "common/base/result.hpp"

namespace bulkhead::isolation {

struct Denial {
  std::string cause;
  std::string cure;

  Denial(std::string its_cause, std::string its_cure) : cause(std::move(its_cause)), cure(std::move(its_cure)) {}
  Denial(Error error) : cause(std::move(error.message)) {}  // Implicit, so that TRY passes a failure on as a denial.

  [[nodiscard]] std::string message() const { return cure.empty() ? cause : text("{}; {}", cause, cure); }
};

template <class T = void>
class [[nodiscard]] Granted : public tl::expected<T, Denial> {
 public:
  using tl::expected<T, Denial>::expected;
};

inline tl::unexpected<Denial> deny(std::string cause, std::string cure = {}) {
  return tl::unexpected(Denial(std::move(cause), std::move(cure)));
}

template <class T>
T unwrap(Granted<T>&& granted) {
  if constexpr (!std::is_void_v<T>) return std::move(*granted);
}

}  // namespace bulkhead::isolation

// As TRY, for a Granted.
#define TRY_GRANTED(...)                                               \
  ({                                                                   \
    auto granted_ = (__VA_ARGS__);                                     \
    if (!granted_) return tl::unexpected(std::move(granted_.error())); \
    ::bulkhead::isolation::unwrap(std::move(granted_));                \
  })
