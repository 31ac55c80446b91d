// A batch's command, with the places in it that each item fills. The replacement strings are those of GNU parallel.
#pragma once

#include <optional>
#include <vector>

#include "base/bytes.hpp"
#include "base/result.hpp"

namespace bulkhead {

class ItemCommand {
 public:
  // Fails for a replacement string that parallel has and this has not, which would be the same text for every item.
  static Result<ItemCommand> parse(const Words& command);

  // `number` counts from 1. It stops once the command is past `limit` bytes, and then the last word may be cut short.
  [[nodiscard]] Words fill(std::string_view item, std::uint64_t number, std::size_t limit) const;

  // No less than the bytes that `fill` makes, nor than the steps that it takes.
  [[nodiscard]] std::size_t cost_of(std::string_view item) const {
    return text_.size() + places_.size() * (item.size() + 20);
  }

  // Whether the program is the same for every item.
  [[nodiscard]] bool has_fixed_program() const;

  enum class Part { whole, without_extension, name, folder, name_without_extension, number };

 private:
  struct Place {
    std::size_t offset = 0;
    Part part = Part::whole;
  };

  std::string text_;  // The words with their NULs, and without the replacement strings.
  std::vector<Place> places_;
};

}  // namespace bulkhead
