#include "common/base/version.hpp"

namespace bulkhead {

std::string_view version() { return BULKHEAD_VERSION; }

}  // namespace bulkhead
