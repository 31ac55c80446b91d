#include "common/model/job.hpp"

#include <algorithm>
#include <numeric>

#include "common/base/text.hpp"

namespace bulkhead {

std::span<const JobId> Terms::earlier_jobs(Condition condition) const {
  const std::span all(after);
  const std::size_t successes = all.size() - after_any - after_failure;
  if (condition == Condition::success) return all.first(successes);
  return condition == Condition::any ? all.subspan(successes, after_any) : all.last(after_failure);
}

bool Terms::starts_after(JobId earlier, bool has_succeeded) const {
  if (std::ranges::binary_search(earlier_jobs(Condition::any), earlier)) return true;
  return has_succeeded != std::ranges::binary_search(earlier_jobs(Condition::failure), earlier);
}

void Progress::note_cut(std::string sentence) {
  if (std::ranges::count(cuts, sentence) == 0) cuts.push_back(std::move(sentence));
}

std::string shown_command(const Words& argv) { return shell_words(argv, kLongestShownCommand); }

bool is_own_variable(std::string_view entry) {
  constexpr std::string_view kPrefix = "BULKHEAD_";
  if (!entry.starts_with(kPrefix)) return false;
  const auto is_next = [rest = entry.substr(kPrefix.size())](std::string_view name) { return rest.starts_with(name); };
  return std::ranges::any_of(
      std::array{"SOCKET=", "POOL=", "JOB_ID=", "TREE=", "FALLBACK_", "SLOT=", "SLOTS=", "RESOURCE_"}, is_next);
}

Words with_variables(const Words& inherited, const Words& own) {
  const std::vector<std::string_view> added = own.split();
  Words env;
  env.joined.reserve(inherited.joined.size() + own.joined.size());
  for (const std::string_view entry : inherited.split()) {
    const auto replaces_it = [&](std::string_view one) { return entry.starts_with(one.substr(0, one.find('=') + 1)); };
    if (!is_own_variable(entry) && std::ranges::none_of(added, replaces_it)) env.add(entry);
  }
  env.joined += own.joined;
  return env;
}

Words names_of_variables(const Words& env) {
  constexpr std::size_t kMostBytes = 32768;
  Words names;
  for (const std::string_view entry : env.split()) {
    const std::size_t length = entry.find('=');  // An entry without a name may be all secret.
    if (length < kMostBytes - names.joined.size()) names.add(entry.substr(0, length));
  }
  return names;
}

void Usage::add_log(unsigned launch, const Usage& other) {
  while (earlier_logs.size() + 1 < launch)
    earlier_logs.push_back(logged_by(static_cast<unsigned>(earlier_logs.size()) + 1));
  output_bytes += other.output_bytes;
  output_dropped += other.output_dropped;
}

void Usage::add_cpu_and_memory(const Usage& other) {
  if (other.cpu) cpu = cpu.value_or(Duration()) + *other.cpu;
  peak_memory = std::max(peak_memory, other.peak_memory);
}

void Usage::add_leftovers(const Usage& other) {
  constexpr std::size_t kLongestDescription = 2000;
  if (!other.leftovers) return;
  if (!leftovers) {
    leftovers = other.leftovers;
    return;
  }
  leftovers->count += other.leftovers->count;
  leftovers->description = shorten(
      text("{}; in an earlier attempt, {}", other.leftovers->description, leftovers->description), kLongestDescription);
}

std::uint64_t Usage::logged_by(unsigned launch) const {
  if (launch == 0 || launch > earlier_logs.size() + 1) return 0;
  if (launch <= earlier_logs.size()) return earlier_logs[launch - 1];
  return output_bytes - std::accumulate(earlier_logs.begin(), earlier_logs.end(), std::uint64_t{0});
}

}  // namespace bulkhead
