// The configuration file, placed on a machine of four cores. Every error names the file.
#include "common/config/config.hpp"

#include "common/base/invariant.hpp"

using namespace bulkhead;

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const config::Topology machine{{{CpuSet({0, 4})}, {CpuSet({1, 5})}, {CpuSet({2, 6}), 1}, {CpuSet({3, 7}), 1}}};
  const auto draft = config::Draft::parse({data, size}, "file");
  const auto config = draft ? draft->place(machine) : Failure(draft.error());
  INVARIANT(config ? !config->pools.empty() : config.error().message.starts_with("file"));
  return 0;
}
