#include "server/handlers/pipelines.hpp"

namespace bulkhead::server {
namespace {

constexpr Duration kReviewPeriod = 100ms;

}  // namespace

void Pipelines::join(const std::string& token, Ends ends) {
  if (stages_.contains(token)) return;
  if (ends.writes) writers_.try_emplace({ends.user, *ends.writes}, token);
  for (const std::uint64_t pipe : ends.reads) readers_.try_emplace({ends.user, pipe}, token);
  stages_[token] = {std::move(ends)};
  review(token);
}

void Pipelines::leave(const std::string& token) {
  const auto stage = stages_.extract(token);
  if (!stage) return;
  const auto& [ends, waits] = stage.mapped();
  const auto forget = [&, user = ends.user](std::map<Pipe, std::string>& index, std::uint64_t pipe) {
    const auto entry = index.find({user, pipe});
    if (entry != index.end() && entry->second == token) index.erase(entry);
  };
  unsettled_.erase(token);
  if (ends.writes) forget(writers_, *ends.writes);
  for (const std::uint64_t pipe : ends.reads) forget(readers_, pipe);
  for (const auto& [key, request] : waits) services_.inbox.tell(lifecycle::Close{request});
}

std::vector<std::string> Pipelines::neighbours_of(const std::string& token, const Ends& ends) const {
  std::vector<std::string> neighbours;
  const auto follow = [&](std::uint64_t pipe) {
    const auto writer = writers_.find({ends.user, pipe});
    const auto reader = readers_.find({ends.user, pipe});
    if (writer == writers_.end() || reader == readers_.end()) return;
    if (writer->second == token) neighbours.push_back(reader->second);
    if (reader->second == token) neighbours.push_back(writer->second);
  };
  if (ends.writes) follow(*ends.writes);
  std::ranges::for_each(ends.reads, follow);
  return neighbours;
}

std::vector<std::string> Pipelines::pipeline_of(const std::string& token) const {
  std::vector<std::string> tokens{token};
  for (std::size_t next = 0; next < tokens.size() && tokens.size() < api::kMostPipes; ++next) {
    for (std::string& neighbour : neighbours_of(tokens[next], stages_.at(tokens[next]).ends)) {
      if (std::ranges::count(tokens, neighbour) == 0) tokens.push_back(std::move(neighbour));
    }
  }
  return tokens;
}

const lifecycle::Job* Pipelines::job_of(const std::string& token) const {
  const auto id = services_.jobs.find_by_token(token);
  return id ? services_.jobs.find(*id) : nullptr;
}

void Pipelines::review(const std::string& token) {
  const std::vector<std::string> pipeline = pipeline_of(token);
  for (const std::string& behind : pipeline) {
    const lifecycle::Job* queued = job_of(behind);
    if (pipeline.size() == 1 || (queued != nullptr && queued->is_finished())) continue;
    if (queued != nullptr && queued->is_started() && queued->progress->attempts > queued->record.terms->retries)
      continue;
    unsettled_.insert(behind);
    timer_.set_no_later_than(clock_now() + kReviewPeriod);
    if (queued == nullptr || queued->is_started()) continue;  // It may be queued later.
    for (const std::string& ahead : pipeline) {
      const lifecycle::Job* running = job_of(ahead);
      if (running == nullptr || running->phase != policy::Phase::running) continue;
      lifecycle::RequestId& wait = stages_.at(ahead).waits[{running->progress->attempts, queued->id()}];
      if (wait != 0) continue;
      wait = services_.requesters.take_id();
      services_.inbox.tell(lifecycle::Open{wait});
      services_.inbox.tell(lifecycle::Nest{wait, running->id()});
      services_.inbox.tell(lifecycle::Watch{wait, {queued->id()}});
      services_.inbox.tell(lifecycle::Seal{wait});
    }
  }
}

void Pipelines::review_all() {
  for (const std::string& token : std::exchange(unsettled_, {})) review(token);
}

}  // namespace bulkhead::server
