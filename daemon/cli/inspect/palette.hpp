#pragma once

// What the colours of a timeline mean. Each means one thing.

#include <string>
#include <vector>

#include "common/protocol/views.hpp"

namespace bulkhead::client {

class Palette {
 public:
  static constexpr const char* kFailed = "#d62728";
  static constexpr const char* kCalledOff = "#000000";
  static constexpr const char* kAlert = "#7b2fbe";
  static constexpr const char* kQueue = "#dadce0";

  struct Key {
    const char* colour;
    std::string meaning;
  };

  // The batches with the most jobs get a colour each, and the others share one.
  explicit Palette(const std::vector<const api::Job*>& jobs);

  // 0 stands for no batch.
  [[nodiscard]] const char* colour_of_batch(JobId batch) const;
  // Null for a job that has succeeded or has yet to end.
  static const char* colour_of_outcome(const api::Job& job);
  [[nodiscard]] std::vector<Key> legend() const;

 private:
  struct Batch {
    JobId id = 0;
    const api::Job* first = nullptr;
    std::size_t jobs = 0;
  };

  std::vector<Batch> largest_;
  std::size_t other_batches_ = 0;
};

// "failed" for each way of failing, and else the outcome's own name.
std::string_view verdict_on(Outcome outcome);

}  // namespace bulkhead::client
