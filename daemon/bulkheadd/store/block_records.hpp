// What schema 2 adds to records.hpp, under the same rules: the blobs of `blocks`, each of which is a zstd frame.
#pragma once

#include <string>

#include "common/base/fields.hpp"

namespace bulkhead::store::v2 {

// For each job, the difference from the number before, in zigzag LEB128.
using Deltas = std::string;

struct Jobs {
  // The PendingJob and Launch records that occur, with zero or nothing in place of what the columns have. An empty
  // command stands for the one that the arguments give.
  std::vector<std::string> distinct_jobs;
  std::vector<std::string> distinct_launches;

  Deltas job;     // A place in `distinct_jobs`,
  Deltas launch;  // and in `distinct_launches`.
  Deltas context;
  Deltas id;
  Deltas arrived;
  Deltas clock_offset;  // From `arrived` to `submitted`.
  Deltas fingerprint;
  std::vector<std::string> key;
  std::vector<std::string> argv;
  std::vector<std::string> output_file;
  BULKHEAD_FIELDS(distinct_jobs, distinct_launches, job, launch, context, id, arrived, clock_offset, fingerprint, key,
                  argv, output_file)
};

struct Tokens {
  std::vector<std::string> token;
  BULKHEAD_FIELDS(token)
};

}  // namespace bulkhead::store::v2
