#include "common/base/invariant.hpp"

#include <cstdio>
#include <cstdlib>

namespace bulkhead {

void invariant_broken(const char* condition, const char* file, int line) {
  static_cast<void>(std::fprintf(stderr, "bulkhead has a bug: %s does not hold at %s:%d\n", condition, file, line));
  std::abort();
}

}  // namespace bulkhead
