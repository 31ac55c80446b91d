#pragma once

#include "common/model/job.hpp"

namespace bulkhead::wording {

// Who a sentence is for. What a user wrote, and whatever may quote it, is for that user and the privileged alone.
struct Reader {
  std::optional<Uid> user;
  bool is_privileged = false;  // Root, or the daemon's owner.

  [[nodiscard]] bool sees_all_of(const JobRecord& job) const { return is_privileged || user == job.user; }
};

constexpr Reader kAnyone{};
constexpr Reader kOperator{.is_privileged = true};

}  // namespace bulkhead::wording
