#include "store/id_file.hpp"

#include <unistd.h>

#include "base/text.hpp"
#include "base/units.hpp"
#include "os/file.hpp"

namespace bulkhead::store {

Result<IdFile> IdFile::open(const std::string& state_dir) {
  const std::string path = state_dir + "/next-id";
  const bool is_new = !os::exists(path);
  IdFile ids;
  ids.file_ = TRY(os::open_file(path, O_RDWR | O_CREAT));
  if (is_new) TRY(os::sync_folder_of(path));
  return ids;
}

JobId IdFile::read() const {
  return parse_integer<JobId>(trim(os::read_all(file_.get(), 32).value_or(""))).value_or(0);
}

Result<> IdFile::write(JobId next) const {
  const std::string line = text("{:020}\n", next);
  if (::pwrite(file_.get(), line.data(), line.size(), 0) != std::ssize(line) || ::fdatasync(file_.get()) != 0) {
    return fail_errno("cannot reserve job ids in the state folder");
  }
  return {};
}

}  // namespace bulkhead::store
