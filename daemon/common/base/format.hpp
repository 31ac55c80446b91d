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
#if FMT_VERSION >= 100000  // Version 12 deprecates the conversion, and 9 has nothing else.
  return format_erased(pattern.get(), fmt::make_format_args(arguments...));
#else
  return format_erased(pattern, fmt::make_format_args(arguments...));
#endif
}

}  // namespace bulkhead
