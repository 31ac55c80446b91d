// The limits of io.bulkhead, and what its requests for jobs share.
#pragma once

#include "common/model/process.hpp"
#include "common/protocol/views.hpp"

namespace bulkhead::api {

constexpr std::size_t kLongestCapture = std::size_t{4} << 20U;  // Of each stream that a reply carries.
constexpr std::size_t kLongestCallData = std::size_t{4} << 20U;
constexpr std::size_t kLongestPayload = std::size_t{1} << 30U;
constexpr std::size_t kLongestName = 256;                        // Of a key or a token.
constexpr std::size_t kMostIds = 10'000;                         // In one request.
constexpr std::size_t kMostInputs = 10'000;                      // Of one CallMany,
constexpr std::size_t kLongestOutputs = std::size_t{64} << 20U;  // and their outputs together.
constexpr std::size_t kMostPipes = 32;
constexpr unsigned kMostRetries = 100;

struct Nothing {
  BULKHEAD_FIELDS()
};

// A line for people on a job that is under way. See protocol::Replies.
struct Remark {
  std::string remark;
  BULKHEAD_FIELDS(remark)
};

// What Run, Submit and Batch have in common.
struct JobRequest {
  std::optional<std::string> pool;
  Words argv;
  Bytes cwd;
  Words env;
  bool empty_env = false;  // An empty `env` is meant, not left out.
  std::optional<unsigned> umask;
  std::vector<int> ignored_signals;
  std::optional<std::uint64_t> open_files;  // Lowers the soft limit, which is otherwise the caller's.
  std::optional<Duration> timeout;
  std::optional<Duration> queue_timeout;
  std::optional<int> priority;
  std::optional<unsigned> retries;
  std::optional<std::string> token;
  bool token_is_new = false;
  std::optional<WallTime> first_sent_at;
  std::optional<unsigned> slots;
  std::optional<std::uint64_t> memory;
  std::vector<Use> use;
  std::optional<LeftoverRule> leftovers;

  void mark_as_resent(WallTime first) {
    token_is_new = false;
    first_sent_at = first;
  }
};

#define BULKHEAD_JOB_REQUEST_FIELDS(...)                                                                       \
  BULKHEAD_FIELDS(pool, argv, cwd, env, empty_env, umask, ignored_signals, open_files, timeout, queue_timeout, \
                  priority, retries, token, token_is_new, first_sent_at, slots, memory, use, leftovers, __VA_ARGS__)

}  // namespace bulkhead::api
