#include "core/policy/tokens.hpp"

namespace bulkhead::policy {

Job* next_build(const Pool& pool) {
  const auto holdings_of = [&](const Job& job) { return std::pair(pool.share_of(job.record.user), job.slots_held()); };
  Job* first = nullptr;
  for (Job* build : pool.holdings().builds()) {
    const bool asks = build->relations->token_state == TokenState::asked && build->owner != nullptr;
    if (!asks || (build->has_lent && !build->keeps_tokens) || build->is_stopped) continue;
    if (first == nullptr || holdings_of(*build) < holdings_of(*first)) first = build;
  }
  return first;
}

void give_token(Job& build, Effects& effects) {
  build.pool->set_tokens(build, build.relations->tokens + 1);
  build.relations.edit().token_state = TokenState::offered;
  effects.emplace_back(TellJobserver{build.owner, TokenOrder::offer});
}

void take_report(Job& build, const TokenReport& report) {
  if (build.phase != Phase::running || !build.claim().jobserver) return;
  if (report.held.has_value() != (build.relations->token_state == TokenState::uncounted)) return;
  const unsigned held = std::min(report.held.value_or(build.relations->tokens), kMostSlots);
  if (report.held) build.relations.edit().token_state = TokenState::offered;
  if (report.asks) build.relations.edit().token_state = TokenState::asked;
  build.pool->set_tokens(build, held - std::min(held, report.returned.value_or(0)));
}

bool recall_token(const Pool& pool, Effects& effects) {
  const JobSet& builds = pool.holdings().builds();
  const auto offering = std::ranges::find_if(builds, [](const Job* build) {
    return build->relations->token_state == TokenState::offered && build->owner != nullptr;
  });
  if (offering == builds.end()) return false;
  if (pool.ready().empty() && !pool.has_jobs_to_resume() && next_build(pool) == nullptr) return false;
  (*offering)->relations.edit().token_state = TokenState::recalled;
  effects.emplace_back(TellJobserver{(*offering)->owner, TokenOrder::recall});
  return true;
}

}  // namespace bulkhead::policy
