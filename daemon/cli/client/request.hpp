#pragma once

#include "cli/client/invocation.hpp"

namespace bulkhead::client {

// Fills in the command, the options that all kinds of job share, a new token, and what the command would inherit here.
Result<> describe_job(const Invocation& invocation, api::JobRequest& request);

// The working folder as a descriptor, which stays right if the folder is renamed or is in another mount namespace.
// The part of that which comes from this process, and a new token.
void describe_caller(api::JobRequest& request);

// Empty if it cannot be opened.
os::SharedFds working_folder();

// All of stdin. `taker` completes "past the size limit for ...".
Result<Bytes> read_input(std::size_t limit, std::string_view taker);

}  // namespace bulkhead::client
