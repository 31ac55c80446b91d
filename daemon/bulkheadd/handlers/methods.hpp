// The handlers that need no state of their own. Each has a file, and a row in the daemon's table of methods.
#pragma once

#include "bulkheadd/executors/process_executor.hpp"
#include "bulkheadd/handlers/requester.hpp"
#include "core/alerts/board.hpp"

namespace bulkhead::server {

struct Submission : api::Submit::In {
  std::uint64_t fingerprint = 0;
  JobId rerun_of = 0;
  std::vector<std::string> warnings = {};  // For the caller, if a job is made.
};

// Sorts each list, and puts them all in `after`.
std::optional<protocol::Fault> gather_prerequisites(api::Prerequisites& lists);

Checked<Submission> prepare_submit(api::Submit::In request);
void submit(const JobServices& services, const AsyncStore& store, const RpcCallPtr& call, Submission request);
void rerun(const JobServices& services, AsyncStore& store, const RpcCallPtr& call, api::Rerun::In request);

struct PreparedCalls : api::CallRequest {
  struct Input {
    Payload bytes;
    std::uint64_t payload_size = 0;  // If the bytes are still with the caller.
  };

  std::vector<Input> inputs;
  bool is_many = false;
  bool takes_payloads = false;
};

Checked<PreparedCalls> prepare_call(api::Call::In request);
Checked<PreparedCalls> prepare_many_calls(api::CallMany::In request);
void call_workers(const JobServices& services, const RpcCallPtr& call, PreparedCalls request);

void acquire(const JobServices& services, const RpcCallPtr& call, api::Acquire::In request);
void release(const JobServices& services, const RpcCallPtr& call, const api::Release::In& request);

void wait_for_one(const JobServices& services, const RpcCallPtr& call, const api::Wait::In& request);
void wait_for_all(const JobServices& services, const RpcCallPtr& call, api::WaitAll::In request);
void cancel(const JobServices& services, const RpcCallPtr& call, const api::Cancel::In& request);
void cancel_many(const JobServices& services, const RpcCallPtr& call, api::CancelMany::In request);
void cancel_all(const JobServices& services, const RpcCallPtr& call, const api::CancelAll::In& request);
void set_priority(const JobServices& services, const RpcCallPtr& call, const api::SetPriority::In& request);
void set_watchdog(KeeperLink& keeper, const RpcCallPtr& call, api::SetWatchdog::In request);

// Reads the files that the keeper writes.
struct LogFiles {
  std::string state_dir;
  os::Background thread{"logs"};
};

void logs(const JobServices& services, LogFiles& files, const RpcCallPtr& call, const api::Logs::In& request);

void show(const JobServices& services, const RpcCallPtr& call, const api::Show::In& request);
void latest(AsyncStore& store, const RpcCallPtr& call, api::Nothing request);
void why(const JobServices& services, const RpcCallPtr& call, const api::Why::In& request);
void list(const JobServices& services, AsyncStore& store, const RpcCallPtr& call, api::List::In request);

void oldest_holders(const policy::Pools& pools, const RpcCallPtr& call, api::Nothing request);
void active_alerts(const alerts::Board& board, const lifecycle::JobTable& jobs, const RpcCallPtr& call,
                   api::Nothing request);
void alert_history(const alerts::Board& board, AsyncStore& store, const RpcCallPtr& call,
                   const api::AlertHistory::In& request);

}  // namespace bulkhead::server
