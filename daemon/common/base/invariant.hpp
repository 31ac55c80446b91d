#pragma once

namespace bulkhead {

[[noreturn]] void invariant_broken(const char* condition, const char* file, int line);

}  // namespace bulkhead

// Stays on in release builds: jobs survive a daemon that aborts, but not one that carries on with a wrong picture.
#define INVARIANT(...) \
  ((__VA_ARGS__) ? static_cast<void>(0) : ::bulkhead::invariant_broken(#__VA_ARGS__, __FILE_NAME__, __LINE__))
