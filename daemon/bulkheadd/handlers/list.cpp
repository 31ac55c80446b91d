// List.
#include "bulkheadd/handlers/methods.hpp"
#include "bulkheadd/telemetry/views.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kPageSize = 500;
constexpr std::size_t kMostSearched = 2000;  // For one page, however few of them are wanted.

struct Page {
  std::map<JobId, api::Job> jobs;
  std::optional<JobId> next;
};

Page search_table(const JobServices& services, const api::List::In& request, const wording::Reader& reader) {
  const lifecycle::JobTable& table = services.jobs;
  Page page;
  std::size_t searched = 0;
  for (auto entry = table.all().lower_bound(request.from.value_or(0)); entry != table.all().end(); ++entry) {
    const lifecycle::Job& job = **entry;
    if (page.jobs.size() == kPageSize || ++searched > kMostSearched) {
      page.next = job.id();
      break;
    }
    if (request.pool && job.record.pool != *request.pool) continue;
    const lifecycle::Report report = shown_report(job);
    // An outcome is final within moments, unless the store fails.
    const bool is_open = !job.is_finished() || (!report && !services.rules.pools.can_store());
    const bool is_wanted = request.all ? !report || report->result.finished >= request.since : is_open;
    if (!is_wanted) continue;
    api::Job view = view_of(job, reader);
    if (passes_filters(view, request)) page.jobs.emplace_hint(page.jobs.end(), job.id(), std::move(view));
  }
  return page;
}

// A job is in the table until its result is in the store, and for a moment in both. So none is missed.
api::List::Out merge(Page page, const std::vector<FinishedJob>& history, const api::List::In& request,
                     const wording::Reader& reader) {
  for (const FinishedJob& job : history) {
    if (!page.next || job.record.id < *page.next) page.jobs.insert_or_assign(job.record.id, view_of(job, reader));
  }
  api::List::Out reply{.next = page.next};
  for (std::size_t seen = 0; auto& [id, view] : page.jobs) {
    if (++seen > kPageSize) {
      reply.next = id;
      break;
    }
    if (passes_filters(view, request)) reply.jobs.push_back(std::move(view));
  }
  return reply;
}

}  // namespace

void list(const JobServices& services, AsyncStore& store, const RpcCallPtr& call, api::List::In request) {
  if (request.outcome || request.state == JobState::finished) request.all = true;
  const auto reply = [&services, call, request](Result<std::vector<FinishedJob>> history) {
    if (!history) return call->fail(unavailable(history.error()));
    // History may have pools that are gone.
    const policy::Pools& pools = services.rules.pools;
    if (request.pool && pools.find(*request.pool) == nullptr && history->empty() && !request.from) {
      return call->fail(no_such_pool(pools, *request.pool));
    }
    const wording::Reader reader = reader_of(call->caller());
    Page page = search_table(services, request, reader);
    const std::size_t weight = (page.jobs.size() + history->size()) * sizeof(api::Job);
    if (weight <= kMostBytesOnALoop) return call->reply(merge(std::move(page), *history, request, reader));
    call->reply_slowly([page = std::move(page), past = std::move(*history), request,
                        reader] { return merge(page, past, request, reader); },
                       weight);
  };
  if (!request.all) return reply(std::vector<FinishedJob>());
  const store::HistoryFilter filter{request.pool, request.since.value_or(WallTime()), request.from.value_or(0),
                                    kPageSize + 1};
  store.read<std::vector<FinishedJob>>([filter](store::Store& opened) { return opened.history(filter); }, reply);
}

}  // namespace bulkhead::server
