#include "bulkheadd/store/id_file.hpp"

#include <unistd.h>

#include "bulkheadd/store/counter.hpp"
#include "common/base/text.hpp"
#include "common/os/file.hpp"

namespace bulkhead::store {

Result<IdFile> IdFile::open(const std::string& state_dir) {
  const std::string path = state_dir + "/next-id";
  const bool is_new = !os::exists(path);
  IdFile ids;
  ids.file_ = TRY(os::open_file(path, O_RDWR | O_CREAT));
  if (is_new) TRY(os::sync_folder_of(path));
  return ids;
}

JobId IdFile::read() const { return read_counter<JobId>(file_.get()); }

Result<> IdFile::write(JobId next) const {
  if (!write_counter(file_.get(), next) || ::fdatasync(file_.get()) != 0) {
    return fail_errno("cannot reserve job ids in the state folder");
  }
  return {};
}

}  // namespace bulkhead::store
