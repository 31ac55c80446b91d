// Rerun: a Submit whose command comes from the store.
#include "server/handlers/methods.hpp"

namespace bulkhead::server {
namespace {

Checked<Submission> resubmission(store::Store& store, api::Rerun::In request, Uid user) {
  const auto refuse = [&](const char* name, const char* why) {
    return tl::unexpected(protocol::fault(name, "job {} {}", request.id, why));
  };
  const auto job = store.find(request.id);
  auto launch = store.launch_of(request.id);
  if (!job || !launch) return tl::unexpected(unavailable(job ? launch.error() : job.error()));
  if (!*job) return tl::unexpected(no_such_job(request.id));
  const JobRecord& record = (*job)->record;
  // Not even root may: it would run another user's command with its own rights.
  if (record.user != user) return refuse(protocol::error::kNotPermitted, "is another user's");
  if (record.kind != JobKind::submit)
    return refuse(protocol::error::kInvalid, "was not submitted, so its command is not kept");
  if (!*launch) return refuse(protocol::error::kInvalid, "no longer has its command in the history");

  Program& program = **launch;
  api::Submit::In again{std::move(static_cast<api::JobRequest&>(request)),
                        std::move(static_cast<api::Prerequisites&>(request))};
  again.pool = record.pool;
  again.argv = std::move(program.argv);
  again.cwd.data = std::move(program.context.cwd);
  again.timeout = record.terms->timeout;
  again.queue_timeout = record.terms->queue_timeout;
  again.priority = record.terms->priority;
  again.retries = record.terms->retries;
  again.slots = record.terms->claim->slots;
  again.memory = record.terms->claim->memory;
  for (const JobClaim::Use& use : record.terms->claim->uses) again.use.push_back({use.resource, use.count, {}});
  if (!record.links->key.empty()) again.key = record.links->key;
  again.output.data = std::move(program.output_file);
  again.append = program.append_output;
  again.leftovers = program.leftovers;
  again.stdin.data = std::move(program.input);
  return prepare_submit(std::move(again));
}

}  // namespace

void rerun(const JobServices& services, AsyncStore& store, const RpcCallPtr& call, api::Rerun::In request) {
  if (const lifecycle::Job* job = services.jobs.find(request.id); job != nullptr && !job->is_finished()) {
    return call->fail(protocol::fault(protocol::error::kInvalid, "job {} has not finished", request.id));
  }
  store.read<Checked<Submission>>(
      [request = std::move(request), user = call->caller().identity.uid](store::Store& opened) {
        return Result<Checked<Submission>>(tl::in_place, resubmission(opened, request, user));
      },
      [&services, &store, call](Result<Checked<Submission>> found) {
        if (!found) return call->fail(unavailable(found.error()));
        if (!*found) return call->fail(found->error());
        submit(services, store, call, std::move(**found));
      });
}

}  // namespace bulkhead::server
