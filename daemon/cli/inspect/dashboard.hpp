#pragma once

// What `top` shows, as lines of text.

#include <string>
#include <vector>

#include "common/protocol/api.hpp"

namespace bulkhead::client {

struct Dashboard {
  api::Status::Out status;
  std::vector<api::Alert> alerts;
  std::vector<api::Holder> jobs;
  BULKHEAD_FIELDS(status, alerts, jobs)

  enum class Tone { plain, heading, notice, alarm };
  struct Line {
    std::string text;  // Printable, but it may be too long.
    Tone tone = Tone::plain;
  };

  // There may be more lines than `rows`, though idle pools are left out before that.
  [[nodiscard]] std::vector<Line> draw(std::size_t columns, std::size_t rows) const;
};

}  // namespace bulkhead::client
