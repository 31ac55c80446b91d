#include "model/cgroup_spec.hpp"

namespace bulkhead {

std::string describe(Mechanism mechanism) {
  switch (mechanism) {
    case Mechanism::cgroup_v2: return "cgroup-v2";
    case Mechanism::hybrid: return "hybrid";
    case Mechanism::process_group: break;
  }
  return "process-group";
}

std::string describe(const Shortfall& shortfall) {
  std::string sentence = shortfall.request;
  if (!shortfall.cause.empty()) sentence += ": " + shortfall.cause;
  if (!shortfall.cure.empty()) sentence += "; " + shortfall.cure;
  return sentence;
}

}  // namespace bulkhead
