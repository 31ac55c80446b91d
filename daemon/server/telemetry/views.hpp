// Jobs and alerts as a caller may see them.
#pragma once

#include "protocol/views.hpp"
#include "server/handlers/engine.hpp"

namespace bulkhead::server {

// Whose commands a view shows.
using Sight = std::function<bool(const JobRecord&)>;

Sight sight_of(const Caller& caller);
inline bool sees_all(const JobRecord& /*job*/) { return true; }

// The line that says why, where bulkhead decided the status or the fallback answered.
std::optional<std::string> reason_for(const JobResult& result);

// What else its user must know of how it ended.
std::optional<std::string> note_for(const JobResult& result);

// "job 7 timed out after 5s". Without `in_full` it gives the outcome alone, since a reason can quote the command.
std::string describe_end(const Job& job, bool in_full);

api::Job view_of(const Engine& engine, const Job& job, bool in_full);
api::Alert view_of(const Engine& engine, const Alert& alert, const Sight& sight);
std::vector<api::Holder> view_of_holders(const Engine& engine, const std::vector<JobId>& ids, const Sight& sight);

}  // namespace bulkhead::server
