#include "common/base/result.hpp"

#include <system_error>

namespace bulkhead {

std::string describe_errno(int number) { return std::generic_category().message(number); }

}  // namespace bulkhead
