#pragma once

#include <string>
#include <string_view>

namespace bulkhead::client {

// Puts a tag and a tab before each line of one stream. As in GNU parallel, a CR begins a line too.
class Tagger {
 public:
  // On a terminal, control characters in the tag are spelled out.
  Tagger(std::string_view tag, bool is_for_terminal);

  // Takes lines off `bytes`, and stops once it has made `enough`: a long tag can multiply their size.
  std::string take(std::string_view& bytes, std::size_t enough);
  [[nodiscard]] std::size_t size() const { return prefix_.size(); }

 private:
  std::string prefix_;
  bool is_at_line_start_ = true;
};

}  // namespace bulkhead::client
