#include "bulkheadd/handlers/controls.hpp"

namespace bulkhead::server {

const policy::Pool* Controls::find(const RpcCallPtr& call, const std::string& name) {
  const policy::Pool* pool = services_.rules.pools.find(name);
  if (pool == nullptr) call->fail(no_such_pool(services_.rules.pools, name));
  return pool;
}

void Controls::set_state(const RpcCallPtr& call, const std::string& name, PoolState state) {
  const policy::Pool* pool = find(call, name);
  if (pool == nullptr) return;
  if (pool->is_retiring && state != PoolState::draining) {
    return call->fail(protocol::fault(protocol::error::kInvalid,
                                      "pool '{}' has left the configuration, and is finishing its jobs", name));
  }
  if (state == PoolState::degraded && !pool->spec().fallback) {
    return call->fail(
        protocol::fault(protocol::error::kInvalid, "pool '{}' has no fallback; use drain to reject its work", name));
  }
  if (state != PoolState::draining) {
    for (const RpcCallPtr& waiting : std::exchange(draining_[name], {})) {
      waiting->fail(protocol::fault(protocol::error::kUnavailable, "pool '{}' was made {} before it was empty", name,
                                    name_of(state)));
    }
  }
  PoolControl control = pool->control;
  control.state = state;
  change(call, name, control, std::string(name_of(state)), state == PoolState::draining);
}

void Controls::drain(const RpcCallPtr& call, const api::OnePool& request) {
  services_.parents.find(call, [this, call, name = request.pool](std::optional<JobId> parent) {
    const lifecycle::Job* job = parent ? services_.jobs.find(*parent) : nullptr;
    if (job == nullptr || job->record.pool != name) return set_state(call, name, PoolState::draining);
    call->fail(protocol::fault(protocol::error::kDeadlock, "job {} is in pool '{}', and would wait for itself", *parent,
                               name));
  });
}

void Controls::resize(const RpcCallPtr& call, const api::Resize::In& request) {
  const policy::Pool* pool = find(call, request.pool);
  if (pool == nullptr) return;
  if (request.concurrency == 0U || request.concurrency > kMostSlots) {
    return call->fail(
        invalid_parameter({"concurrency", text("must be from 1 to {}; to start nothing, pause the pool", kMostSlots)}));
  }
  if (request.queue > kLongestQueue)
    return call->fail(invalid_parameter({"queue", text("must be at most {}", kLongestQueue)}));

  PoolControl control = request.reset ? PoolControl{pool->control.state} : pool->control;
  // What equals the file is no override, so the pool follows the file's later changes.
  const auto set = [](std::optional<unsigned>& override, const std::optional<unsigned>& asked, unsigned configured) {
    if (asked) override = asked == configured ? std::nullopt : asked;
    return override.value_or(configured);
  };
  const unsigned concurrency = set(control.concurrency, request.concurrency, pool->spec().concurrency);
  const unsigned queue = set(control.queue, request.queue, pool->spec().queue);
  change(call, request.pool, control, text("resized to concurrency {} and queue {}", concurrency, queue), false);
}

void Controls::restart(const RpcCallPtr& call, const api::OnePool& request) {
  const policy::Pool* pool = find(call, request.pool);
  if (pool == nullptr) return;
  if (!pool->spec().worker || pool->is_retiring) {
    return call->fail(protocol::fault(protocol::error::kInvalid, "pool '{}' has no workers to restart", pool->name()));
  }
  publisher_.pool_changed(pool->name(), "is restarted, by " + call->caller().user.name);
  workers_.restart(pool->name(), [this, call, name = pool->name()](const Result<>& deployed) {
    if (!deployed) return call->fail(unavailable(deployed.error()));
    reply(*call, name);
  });
}

void Controls::reload(const RpcCallPtr& call, api::Nothing /*request*/) {
  reloader_.reload([this, call, asked = clock_now()](const Result<ConfigReloader::Changes>& changes) {
    if (!changes) return call->fail({protocol::error::kInvalid, changes.error().message});
    workers_.await_deploys(asked, [call, reply = api::Reload::Out{*changes}](const Result<>& deployed) {
      if (!deployed) return call->fail(unavailable({"the file has been applied, but " + deployed.error().message}));
      call->reply(reply);
    });
  });
}

void Controls::change(const RpcCallPtr& call, const std::string& name, const PoolControl& control,
                      const std::string& what, bool drains) {
  services_.inbox.tell(lifecycle::Control{name, control});
  workers_.reconfigure();
  publisher_.pool_changed(name, text("is {}, by {}", what, call->caller().user.name));
  reloader_.save([this, call, name, what, drains](const Result<>& saved) {
    if (!saved)
      return call->fail(unavailable(
          {text("pool '{}' is {}, but only until the daemon restarts: {}", name, what, saved.error().message)}));
    const policy::Pool* pool = services_.rules.pools.find(name);
    if (!drains || pool == nullptr || pool->empty()) return reply(*call, name);
    std::erase_if(draining_[name], [](const RpcCallPtr& waiting) { return !waiting->is_open(); });
    draining_[name].push_back(call);
  });
}

void Controls::reply(RpcCall& call, const std::string& name) const {
  const policy::Pool* pool = services_.rules.pools.find(name);
  call.reply(api::PoolReply{pool != nullptr ? overview_.view_of(*pool)
                                            : api::Pool{.name = name, .state = PoolState::retiring}});
}

// The outcomes of its last jobs are on their way to the store, and whoever is told that it is empty will look for them.
void Controls::take(const lifecycle::Notice& notice) {
  const auto* emptied = std::get_if<policy::Emptied>(&notice);
  if (emptied == nullptr || !draining_.contains(emptied->pool->name())) return;
  const std::string& name = emptied->pool->name();
  store_.after_writes([this, name, calls = std::move(draining_.extract(name).mapped())] {
    for (const RpcCallPtr& call : calls) reply(*call, name);
  });
}

}  // namespace bulkhead::server
