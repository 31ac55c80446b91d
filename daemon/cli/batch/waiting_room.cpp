#include "cli/batch/waiting_room.hpp"

namespace bulkhead::client {
namespace {

constexpr std::uint64_t kRoom = std::uint64_t{64} << 20U;  // In memory and TMPDIR together.

std::uint64_t weight_of(const std::vector<Parcel>& parcels) {
  constexpr std::uint64_t kBookkeeping = 1024;
  std::uint64_t weight = kBookkeeping;
  for (const Parcel& parcel : parcels) {
    weight += parcel.bytes.size() + parcel.log_line.size() + (parcel.tagger ? parcel.tagger->size() : 0);
  }
  return weight;
}

std::size_t files_of(const std::vector<Parcel>& parcels) {
  return std::ranges::count_if(parcels, [](const Parcel& parcel) { return parcel.bytes.has_file(); });
}

}  // namespace

void WaitingRoom::add(std::uint64_t index, std::vector<Parcel> parcels) {
  const std::uint64_t weight = weight_of(parcels);
  bytes_ += weight;
  open_files_ += files_of(parcels);
  largest_ = std::max(largest_, weight);
  ++seen_;
  items_[index] = std::move(parcels);
}

std::vector<Parcel> WaitingRoom::take_before(std::uint64_t index) {
  std::vector<Parcel> taken;
  for (auto item = items_.begin(); item != items_.end() && item->first < index; item = items_.erase(item)) {
    bytes_ -= weight_of(item->second);
    open_files_ -= files_of(item->second);
    std::ranges::move(item->second, std::back_inserter(taken));
  }
  return taken;
}

// Items that are read ahead cannot be held back any more. So there are only as many as would fit if each were as large
// as the largest so far, and at first, when that says little, only a few.
std::size_t WaitingRoom::allowance(std::size_t running) const {
  if (bytes_ >= kRoom) return 0;
  return running + (seen_ == 0 ? 0 : std::min(seen_, (kRoom - bytes_) / largest_));
}

}  // namespace bulkhead::client
