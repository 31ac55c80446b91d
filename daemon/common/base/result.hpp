// An expected failure is a value. Its message names the cause and, where there is one, the cure.
#pragma once

#include <cerrno>
#include <string>
#include <tl/expected.hpp>
#include <utility>

#include "common/base/format.hpp"

namespace bulkhead {

struct Error {
  std::string message;
  int number = 0;  // The errno, where a system call failed.
};

template <class T = void>
class [[nodiscard]] Result : public tl::expected<T, Error> {
 public:
  using tl::expected<T, Error>::expected;
};

using Failure = tl::unexpected<Error>;

std::string describe_errno(int number);

template <class... Args>
Failure fail(Pattern<Args...> pattern, const Args&... arguments) {
  return Failure(Error{text(pattern, arguments...)});
}

// As `fail`, followed by what errno says.
template <class... Args>
Failure fail_errno(Pattern<Args...> pattern, const Args&... arguments) {
  const int number = errno;
  return Failure(Error{text(pattern, arguments...) + ": " + describe_errno(number), number});
}

template <class T>
T unwrap(Result<T>&& result) {
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

}  // namespace bulkhead

// Yields the value of a Result, or returns its error from the enclosing function.
#define TRY(...)                                                        \
  ({                                                                    \
    auto tried_ = (__VA_ARGS__);                                        \
    if (!tried_) return ::bulkhead::Failure(std::move(tried_.error())); \
    ::bulkhead::unwrap(std::move(tried_));                              \
  })
