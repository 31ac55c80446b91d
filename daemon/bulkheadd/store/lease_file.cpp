#include "bulkheadd/store/lease_file.hpp"

#include <unistd.h>

#include <array>
#include <cstring>

#include "common/os/file.hpp"

namespace bulkhead::store {
namespace {

// The next release reads this. A row never crosses a page, so a daemon that is killed writes all of it or none.
struct LeaseRow {
  std::uint64_t id = 0;  // Zero in a free row.
  std::uint64_t boot = 0;
  std::int64_t since_microseconds = 0;
  std::uint32_t user = 0;
  std::int32_t client = 0;
  std::uint32_t slots = 0;
  std::array<char, 64> pool{};
  std::array<char, 28> user_name{};
};

static_assert(sizeof(LeaseRow) == 128);

std::string text_in(std::span<const char> field) { return {field.data(), ::strnlen(field.data(), field.size())}; }

Result<> write_row(int file, off_t offset, const LeaseRow& row) {
  if (::pwrite(file, &row, sizeof row, offset) != sizeof row) return fail_errno("cannot write the file of leases");
  return {};
}

}  // namespace

Result<LeaseFile> LeaseFile::open(const std::string& path, std::uint64_t boot) {
  LeaseFile leases;
  leases.file_ = TRY(os::lock_file(path));
  leases.boot_ = boot;
  LeaseRow row;
  for (off_t offset = 0; ::pread(leases.file_.get(), &row, sizeof row, offset) == sizeof row; offset += sizeof row) {
    if (row.id == 0 || row.boot != boot || !leases.rows_.try_emplace(row.id, offset).second) {
      leases.free_rows_.push_back(offset);
      continue;
    }
    const Instant since{std::chrono::microseconds(row.since_microseconds)};
    leases.inherited_.push_back(
        {row.id, row.user, text_in(row.user_name), row.client, text_in(row.pool), since, row.slots});
  }
  return leases;
}

Result<> LeaseFile::add(const SavedLease& lease) {
  if (free_rows_.empty()) free_rows_.push_back(static_cast<off_t>(rows_.size() * sizeof(LeaseRow)));
  const off_t offset = rows_[lease.id] = free_rows_.back();
  free_rows_.pop_back();
  const std::chrono::microseconds since = lease.since.time_since_epoch();
  LeaseRow row{lease.id, boot_, since.count(), lease.user, lease.client, lease.slots};
  lease.pool.copy(row.pool.data(), row.pool.size());
  lease.user_name.copy(row.user_name.data(), row.user_name.size());
  return write_row(file_.get(), offset, row);
}

Result<> LeaseFile::remove(JobId lease) {
  const off_t offset = rows_.at(lease);
  rows_.erase(lease);
  free_rows_.push_back(offset);
  return write_row(file_.get(), offset, {});
}

}  // namespace bulkhead::store
