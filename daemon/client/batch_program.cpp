#include "client/batch_program.hpp"

#include <algorithm>
#include <array>

#include "base/result.hpp"
#include "base/text.hpp"

namespace bulkhead::client {

bool depends_on_item(std::string_view word) {
  constexpr std::array kMarks{"{}", "{.}", "{/}", "{//}", "{/.}", "{#}"};
  return std::ranges::any_of(kMarks, [word](const char* mark) { return word.find(mark) != std::string_view::npos; });
}

bool blames_program(const api::ItemResult& result, std::string_view program) {
  if (result.outcome != Outcome::not_started || result.degraded || !result.reason) return false;
  if (result.exit_code == exit_status::kNotFound) return true;

  // A result has the step and the errno only as words.
  const std::string step = "cannot run " + in_quotes(program);
  if (!result.reason->starts_with(step)) return false;
  constexpr std::array kAboutTheFile{EACCES, EPERM, ENOEXEC, ENOTDIR, EISDIR, ELOOP, ENAMETOOLONG, ELIBBAD};
  return std::ranges::any_of(kAboutTheFile, [&](int number) {
    return result.reason->find(describe_errno(number), step.size()) != std::string::npos;
  });
}

}  // namespace bulkhead::client
