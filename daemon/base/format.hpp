// fmt behind one compiled function. The client is linked statically and Debian ships no static fmt, while
// header-only fmt would be compiled again in every file.
#pragma once

#define FMT_ASSERT(condition, message) static_cast<void>(0)  // It would call into the shared library.
#include <fmt/core.h>

#include <string>
#include <string_view>

namespace bulkhead {

std::string format_erased(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
using Pattern = fmt::format_string<const Args&...>;

template <class... Args>
std::string text(Pattern<Args...> pattern, const Args&... arguments) {
  return format_erased(pattern, fmt::make_format_args(arguments...));
}

}  // namespace bulkhead
