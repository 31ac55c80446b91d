#include "common/model/cgroup_spec.hpp"

namespace bulkhead {

std::string describe(Mechanism mechanism) { return std::string(name_of(mechanism)); }

std::string describe(const Shortfall& shortfall) {
  std::string sentence = shortfall.request;
  if (!shortfall.cause.empty()) sentence += ": " + shortfall.cause;
  if (!shortfall.cure.empty()) sentence += "; " + shortfall.cure;
  return sentence;
}

}  // namespace bulkhead
