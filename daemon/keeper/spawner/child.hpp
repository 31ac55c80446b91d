#pragma once

#include "keeper/spawner/plan.hpp"

namespace bulkhead::spawner {

constexpr std::size_t kMostInlineWords = 500;

struct Request {
  std::array<int, kMostPassed> fds{};  // By their kind; -1 for those that did not come.
  std::array<char*, kMostInlineWords> words{};
  Plan plan;
  std::array<char, kLongestInlineText> text{};

  [[nodiscard]] std::size_t word_count() const { return plan.argument_count + plan.variable_count + 2; }

  [[nodiscard]] bool needs_mappings() const {
    return fds[kLongText] >= 0 || fds[kWords] >= 0 || word_count() > kMostInlineWords;
  }
};

// Moves the spawner itself into the pool. If that fails, so does the same step in the child, which then tells why.
[[nodiscard]] bool enter_pool(Request& request);

// The child has the spawner's place, and is in its leaf unless the request still has that.
[[noreturn]] void become_job(Request& request, bool is_in_pool);

}  // namespace bulkhead::spawner
