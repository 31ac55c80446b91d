#define FMT_STATIC_THOUSANDS_SEPARATOR ','  // Else C++ locales are linked in, and set up at every start of the client.
#include "common/base/format.hpp"

namespace bulkhead {

std::string format_erased(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace bulkhead
