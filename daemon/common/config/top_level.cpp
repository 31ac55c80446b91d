#include "common/config/top_level.hpp"

#include <sys/un.h>

#include "common/base/units.hpp"
#include "common/config/config.hpp"
#include "common/config/keys.hpp"

namespace bulkhead::config {
namespace {

constexpr unsigned kMostHistoryJobs = 1'000'000'000;
constexpr std::uint64_t kLeastOutput = std::uint64_t{3} << 10U;
constexpr std::size_t kLongestSocketPath = sizeof(::sockaddr_un::sun_path) - 1;

Result<std::string> read_socket(const Value& value) {
  if (value.node->scalar.size() <= kLongestSocketPath) return read_path(value);
  return value.refuse("the path is too long for a socket; at most {} bytes are allowed", kLongestSocketPath);
}

Result<MetricsSpec> read_metrics(const Value& value) {
  return value.locate(parse_metrics(TRY(read_text(value, "off, or an address such as 127.0.0.1:9832"))));
}

Result<bool> read_isolation(const Value& value) {
  constexpr std::array<std::string_view, 2> kLevels{"required", "best-effort"};
  return TRY(read_choice(value, kLevels)) == 0;
}

Result<std::string> read_pool_name(const Value& value) { return read_text(value, "the name of a pool"); }

Result<Words> read_hook(const Value& value) {
  if (value.says("none") || (value.is(Node::Kind::list) && value.node->children.empty())) return Words{};
  return read_command(value);
}

Result<std::uint64_t> read_output_size(const Value& value) { return read_size(value, kLeastOutput); }

constexpr auto kHistoryKeys = std::to_array<Key<HistorySpec>>({
    {"age", into<read_period, &HistorySpec::age>},
    {"jobs", into<read_count<1, kMostHistoryJobs>, &HistorySpec::jobs>},
    {"size", into<read_output_size, &HistorySpec::size>},
    {"job_output", into<read_output_size, &HistorySpec::job_output>},
});

Result<HistorySpec> read_history(const Value& value) {
  if (value.is(Node::Kind::null)) return HistorySpec{};
  HistorySpec history = TRY(read_keys(value, kHistoryKeys));
  if (const auto stated = value.find("job_output"); stated && history.job_output > history.size) {
    return stated->refuse("{} is more than history.size; at most {} is allowed", format_size(history.job_output),
                          format_size(history.size));
  }
  // Left to itself, one job takes at most half.
  if (!value.find("job_output")) history.job_output = std::min(history.job_output, history.size / 2);
  return history;
}

constexpr auto kTopKeys = std::to_array<Key<TopLevel>>({
    {"pools", into<read_pools, &TopLevel::pools>},
    {"default_pool", into<read_pool_name, &Settings::default_pool>},
    {"isolation", into<read_isolation, &Settings::isolation_required>},
    {"reserve_cpus", into<read_flag, &Settings::reserve_cpus>},
    {"metrics", into<read_metrics, &Settings::metrics>},
    {"on_alert", into<read_hook, &Settings::on_alert>},
    {"history", into<read_history, &Settings::history>},
    {"socket", into<read_socket, &Settings::socket>},
    {"state_dir", into<read_path, &Settings::state_dir>},
});

// The root without the keys that exist only to hold anchors. A misspelled setting is not one, anchor or no anchor.
Node without_anchor_homes(const Document& document) {
  Node root = *document.root;
  std::erase_if(root.children, [&](const Node::Child& child) {
    return child.key.starts_with("x-") ||
           (document.anchor_homes.contains(child.key) && suggestion(child.key, names_in(kTopKeys)).empty());
  });
  return root;
}

Result<> settle_default_pool(TopLevel& top, const Value& root) {
  std::vector<std::string_view> names;
  for (const PoolDraft& pool : top.pools) names.push_back(pool.name);
  if (!top.default_pool && names.size() == 1) top.default_pool = names.front();
  if (!top.default_pool || std::ranges::count(names, *top.default_pool) > 0) return {};
  return root.find("default_pool")
      .value_or(root)
      .refuse("there is no pool {}{} (the pools: {})", in_quotes(*top.default_pool),
              suggestion(*top.default_pool, names), shorten(join(names, ", "), 200));
}

Result<> check_reservation(const TopLevel& top) {
  const auto shared = std::ranges::find_if(top.pools, &PoolDraft::shared);
  if (!top.reserve_cpus || shared == top.pools.end()) return {};
  return shared->cpus_spot.refuse("with reserve_cpus every pool needs CPUs of its own; add cpus or cpu_count");
}

}  // namespace

Result<TopLevel> read_top_level(const Document& document, const std::string& file) {
  const Node settings = without_anchor_homes(document);
  const Value root{{file}, &settings};
  TopLevel top = root.is(Node::Kind::null) ? TopLevel{} : TRY(read_keys(root, kTopKeys));
  if (top.pools.empty())
    return root.refuse("pools: is missing; at least one is needed, as in pools: {{general: {{}}}}");
  top.reserve_spot = root.find("reserve_cpus").value_or(root);
  TRY(settle_default_pool(top, root));
  TRY(check_reservation(top));
  return top;
}

}  // namespace bulkhead::config
