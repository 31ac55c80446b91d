#include "common/config/disks.hpp"

#include <climits>

#include "common/config/keys.hpp"

namespace bulkhead::config {
namespace {

constexpr std::size_t kMostDisks = 64;
constexpr std::uint64_t kLeastBandwidth = 1024;
constexpr unsigned kMostOperations = 1'000'000'000;

Result<std::uint64_t> read_bandwidth(const Value& value) { return read_size(value, kLeastBandwidth); }

constexpr auto kDiskKeys = std::to_array<Key<DiskLimit>>({
    {"read", into<or_none<read_bandwidth>, &DiskLimit::read>},
    {"write", into<or_none<read_bandwidth>, &DiskLimit::write>},
    {"read_iops", into<or_none<read_count<1, kMostOperations>>, &DiskLimit::read_iops>},
    {"write_iops", into<or_none<read_count<1, kMostOperations>>, &DiskLimit::write_iops>},
});

Result<DiskLimit> read_disk(const Value& value, const std::string& path) {
  if (!path.starts_with('/') || path.size() >= PATH_MAX || path.find('\0') != std::string::npos) {
    return value.refuse("is not an absolute path; name a folder or a device, as in /srv: {{write: 20M}}");
  }
  DiskLimit disk = TRY(read_keys(value, kDiskKeys));
  if (disk == DiskLimit()) return value.refuse("sets no limit; give some of {}", join(names_in(kDiskKeys), ", "));
  disk.path = path;
  return disk;
}

}  // namespace

Result<std::vector<DiskLimit>> read_io_max(const Value& value) {
  std::vector<DiskLimit> disks;
  if (value.says("none infinity")) return disks;
  TRY(check_map(value, "paths", kMostDisks, "/srv: {write: 20M}, or none"));
  for (const Node::Child& child : value.node->children) disks.push_back(TRY(read_disk(value.child(child), child.key)));
  return disks;
}

}  // namespace bulkhead::config
