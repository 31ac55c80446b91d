#include "common/os/sealed_file.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/os/closer.hpp"
#include "common/os/file.hpp"

namespace bulkhead::os {
namespace {

constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE;

}  // namespace

Result<Fd> make_sealable_file() {
  Fd file(::memfd_create("bulkhead", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file) return fail_errno("cannot make a file in memory");
  return file;
}

void seal(int file) {
  ::fcntl(file, F_ADD_SEALS, kSeals);
  ::lseek(file, 0, SEEK_SET);
}

Result<Fd> make_sealed_file(std::initializer_list<std::string_view> parts) {
  Fd file = TRY(make_sealable_file());
  for (const std::string_view part : parts) TRY(write_all(file.get(), part));
  seal(file.get());
  return file;
}

Result<Payload> map_sealed_file(int file) {
  // Reading past the end of a file that has shrunk would raise SIGBUS.
  const int seals = ::fcntl(file, F_GET_SEALS);
  if (seals < 0 || (seals & kSeals) != kSeals) return fail("cannot map a file that is not sealed");
  struct stat status {};
  ::fstat(file, &status);
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return Payload();
  void* bytes = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (bytes == MAP_FAILED) return fail_errno("cannot map a file in memory");
  const auto unmap = [size](void* start) { release_in_background([start, size] { ::munmap(start, size); }); };
  return Payload({static_cast<const char*>(bytes), size}, std::shared_ptr<void>(bytes, unmap));
}

}  // namespace bulkhead::os
