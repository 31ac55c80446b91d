#include "keeper/handover.hpp"

#include <unistd.h>

#include "os/file.hpp"
#include "os/process.hpp"

namespace bulkhead::keeper {
namespace {

std::string path_in(const std::string& state_dir) { return state_dir + "/keeper.results"; }

}  // namespace

Result<Handover> Handover::take(const std::string& state_dir) {
  const std::string path = path_in(state_dir);
  const auto contents = os::read_file(path);
  if (contents) {
    if (::unlink(path.c_str()) != 0) return fail_errno("cannot remove {}", path);
    TRY(os::sync_folder_of(path));
  }
  auto handover = contents ? packed::unpack_sealed<Handover>(*contents) : std::nullopt;
  if (!handover) handover = Handover{.lineage = {os::random_number() >> 1U, wall_now()}, .stopped = true};
  if (handover->stopped) handover->avoided_cpus = CpuSet(os::avoided_cpus());
  return std::move(*handover);
}

Result<> Handover::leave(const std::string& state_dir) const {
  return os::replace_file(path_in(state_dir), packed::pack_sealed(*this));
}

}  // namespace bulkhead::keeper
