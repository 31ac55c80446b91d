#pragma once

#include <gmock/gmock.h>

#include "common/base/text.hpp"
#include "common/config/config.hpp"

namespace bulkhead::config {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

// Numbered as Linux does on x86: first one thread of every core, then their siblings.
inline Topology machine(unsigned cores, unsigned threads = 1, unsigned nodes = 1) {
  Topology topology;
  for (unsigned core = 0; core < cores; ++core) {
    std::vector<unsigned> siblings;
    for (unsigned thread = 0; thread < threads; ++thread) siblings.push_back(thread * cores + core);
    topology.cores.push_back({CpuSet(siblings), core * nodes / cores});
  }
  return topology;
}

inline Result<Config> configure(std::string_view yaml, const Topology& topology = machine(16),
                                const std::vector<PoolSpec>& before = {}) {
  return TRY(Draft::parse(yaml, "f")).place(topology, before);
}

template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return unwrap(std::move(result));
}

template <class T>
std::string error_of(const Result<T>& result) {
  return result ? "no error" : result.error().message;
}

inline std::string in_pool(std::string_view line) { return text("pools:\n  a:\n    {}\n", line); }
inline std::string at_top(std::string_view line) { return text("pools: {{a: }}\n{}\n", line); }
inline PoolSpec pool_with(std::string_view line) { return must(configure(in_pool(line))).pools.at(0); }
inline Settings settings_with(std::string_view line) { return must(configure(at_top(line))).settings; }

struct BadInput {
  std::string yaml;
  std::string error;  // How it starts.
};

inline void expect_errors(const std::vector<BadInput>& cases) {
  for (const auto& [yaml, error] : cases) {
    EXPECT_THAT(error_of(configure(yaml)), StartsWith(error)) << shorten(yaml, 200);
  }
}

inline std::string repeat(std::string_view piece, std::size_t times) {
  std::string all;
  while (times-- > 0) all += piece;
  return all;
}

}  // namespace bulkhead::config
