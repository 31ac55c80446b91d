#include "common/config/config.hpp"

#include "common/base/invariant.hpp"
#include "common/config/placement.hpp"
#include "common/config/source.hpp"

namespace bulkhead::config {

struct Draft::Contents {
  TopLevel top;
};

Result<Draft> Draft::load(const std::string& path) { return parse(TRY(read_source(path)), path); }

Result<Draft> Draft::parse(std::string_view yaml, const std::string& file_name) {
  const Document document = TRY(read_yaml(yaml, file_name));
  TopLevel top = TRY(read_top_level(document, file_name));
  Draft draft;
  draft.contents_ = std::make_shared<const Contents>(Contents{std::move(top)});
  return draft;
}

Draft Draft::embedded() {
  Result<Draft> draft = parse("{isolation: best-effort, pools: {default: {}}}", "(embedded)");
  INVARIANT(draft.has_value());
  return unwrap(std::move(draft));
}

const Settings& Draft::settings() const { return contents_->top; }

Result<Config> Draft::place(const Topology& topology, const std::vector<PoolSpec>& before) const {
  return place_pools(contents_->top, topology, before);
}

}  // namespace bulkhead::config
