// A batch's command, with the places in it that each item fills. The replacement strings are those of GNU parallel.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "common/base/bytes.hpp"
#include "common/base/result.hpp"
#include "common/model/inline_code.hpp"

namespace bulkhead {

// What {/.} stands for.
std::string_view stem_of(std::string_view argument);

struct ItemSyntax {
  static constexpr std::size_t kLongestPlaceholder = 256;

  std::string placeholder = "{}";  // It stands for the whole item.
  unsigned max_args = 1;           // Above 1, NULs part an item into arguments. With 0, the item is left out.
  bool allows_code = false;        // Any item may be pasted into a script.

  [[nodiscard]] Result<> check_placeholder() const;
};

class ItemCommand {
 public:
  struct Values {
    std::string_view item;
    std::uint64_t number = 0;  // From 1.
    unsigned slot = 0;         // From 1. Until the item has one, {%} stays as it is.
  };

  // Fails for a replacement string that parallel has and this has not, which would be the same text for every item.
  static Result<ItemCommand> parse(const Words& command, const ItemSyntax& syntax = {});

  // Fails if the item would be pasted into a script, and be code there.
  [[nodiscard]] Result<> check(std::string_view item) const;

  [[nodiscard]] bool pastes_into_code() const { return !pastes_.empty(); }

  // The same command as the script of `sh -c`, with the item as its argument. The words at `operators` stay unquoted.
  [[nodiscard]] std::string as_shell_command(const std::vector<std::size_t>& operators) const;

  // It stops once the command is past `limit` bytes, and then the last word may be cut short.
  [[nodiscard]] Words fill(const Values& values, std::size_t limit) const;

  // No less than the bytes that `fill` makes, nor than the steps that it takes. {//} makes "." of an empty argument.
  [[nodiscard]] std::size_t cost_of(std::string_view item) const {
    return text_.size() + places_.size() * (2 * item.size() + 20);
  }

  // Whether the program is the same for every item.
  [[nodiscard]] bool has_fixed_program() const;
  [[nodiscard]] bool uses_slot() const { return uses_slot_; }

  enum class Part { whole, without_extension, name, folder, name_without_extension, number, slot };

 private:
  struct Place {
    std::size_t offset = 0;
    Part part = Part::whole;
    bool is_in_script = false;
  };

  // A part of the item that goes into a script as data.
  struct Paste {
    Part part = Part::whole;
    InlineCode code;
    bool is_quoted = false;  // It is all of a string in another language than the shell's, so spaces do no harm.
  };

  Result<> add_word(std::string_view word, const InlineCode* code);
  void add_paste(Paste paste);
  [[nodiscard]] std::string_view spelling_of(Part part) const;
  [[nodiscard]] std::optional<Part> part_at(std::string_view rest, bool follows_dollar) const;
  [[nodiscard]] Result<> refuse_unknown_string(std::string_view rest) const;

  ItemSyntax syntax_;
  std::string text_;  // The words with their NULs, and without the replacement strings.
  std::vector<Place> places_;
  std::vector<Paste> pastes_;  // Each kind once.
  bool uses_slot_ = false;
};

}  // namespace bulkhead
