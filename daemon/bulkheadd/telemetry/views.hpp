// Jobs and alerts as a reader may see them.
#pragma once

#include "bulkheadd/rpc/rpc_call.hpp"
#include "common/protocol/views.hpp"
#include "core/lifecycle/job_table.hpp"
#include "core/wording/reader.hpp"

namespace bulkhead::server {

inline wording::Reader reader_of(const Caller& caller) { return {caller.identity.uid, caller.privileged}; }

// Its result, if a view of it shows one. The owner of an attached job is told without waiting for the store.
lifecycle::Report shown_report(const lifecycle::Job& job);

api::Job view_of(const FinishedJob& job, const wording::Reader& reader);
api::Job view_of(const lifecycle::Job& job, const wording::Reader& reader);
api::Alert view_of(const Alert& alert, const lifecycle::JobTable& jobs, const wording::Reader& reader);

constexpr std::size_t kMostDescribedHolders = 16;
std::vector<api::Holder> view_of_holders(std::span<const policy::Job* const> jobs, const wording::Reader& reader);

}  // namespace bulkhead::server
