// How a job ended, as sentences.
#pragma once

#include "core/wording/reader.hpp"

namespace bulkhead::wording {

// The line that says why, where bulkhead decided the status or the fallback answered.
std::optional<std::string> reason_for(const JobResult& result);

// What else its user must know of how it ended.
std::optional<std::string> note_for(const JobResult& result);

// "job 7: timed out after 5s".
std::string describe_end(const FinishedJob& job, const Reader& reader);

// That, and how long it took.
std::string explain_end(const FinishedJob& job, const Reader& reader);

}  // namespace bulkhead::wording
