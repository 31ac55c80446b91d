#pragma once

#include <string>
#include <string_view>

#include "common/base/result.hpp"
#include "common/base/text.hpp"

namespace bulkhead::config {

// A place in the file that an error can point at.
struct Spot {
  std::string file;
  int line = 1;
  std::string key;  // With its parents, as in "pools.thumbnails.queue". Empty outside any key.

  [[nodiscard]] Spot below(std::string_view name, int its_line) const {
    constexpr std::size_t kLongestShown = 80;
    return {file, its_line, text("{}{}{}", key, key.empty() ? "" : ".", printable(shorten(name, kLongestShown)))};
  }

  template <class... Args>
  [[nodiscard]] Failure refuse(Pattern<Args...> pattern, const Args&... arguments) const {
    return fail("{}:{}: {}{}{}", printable(file), line, key, key.empty() ? "" : ": ", text(pattern, arguments...));
  }

  // Puts this place in front of an error that has none.
  template <class T>
  Result<T> locate(Result<T> result) const {
    if (!result) return refuse("{}", result.error().message);
    return result;
  }
};

}  // namespace bulkhead::config
