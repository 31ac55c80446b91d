#include "keeper/output/capture.hpp"

#include <unistd.h>

#include <array>

#include "common/os/file.hpp"
#include "common/os/sealed_file.hpp"

namespace bulkhead::keeper {
namespace {

constexpr std::size_t kReadSize = 65536;

// If that fails, the bytes stay where they are.
void move_to_file(Capture::Tap& tap) {
  auto file = os::make_sealable_file();
  if (!file || !os::write_all(file->get(), tap.kept)) return;
  tap.file = std::move(*file);
  std::string().swap(tap.kept);
}

// Returns how many of the bytes it has kept.
std::size_t keep(Capture::Tap& tap, std::string_view bytes) {
  if (tap.file) return std::max<ssize_t>(::write(tap.file.get(), bytes.data(), bytes.size()), 0);
  tap.kept += bytes;
  return bytes.size();
}

std::optional<saved::Descriptor> save_fd(const os::Fd& fd) {
  return fd ? std::optional(saved::Descriptor{fd.get()}) : std::nullopt;
}

os::Fd restore_fd(const std::optional<saved::Descriptor>& saved) { return os::Fd(saved ? saved->number : -1); }

}  // namespace

bool Capture::draw(Tap& tap) {
  std::array<char, kReadSize> buffer;  // NOLINT(*-member-init)
  const ssize_t count = ::read(tap.pipe.get(), buffer.data(), buffer.size());
  if (count == 0) tap.watch.reset();
  if (count <= 0) return false;
  const std::string_view bytes(buffer.data(), count);
  if (log) {
    log->append(bytes);
    return true;
  }
  const std::size_t kept = keep(tap, bytes.substr(0, limit - tap.size));
  tap.size += kept;
  dropped += bytes.size() - kept;
  if (tap.kept.size() > kMostBytesOnALoop) move_to_file(tap);
  return true;
}

void Capture::finish() {
  if (log && taps.empty()) log = os::LogWriter::resume(log->folder(), limit, os::measure_log(log->folder()).written);
  // The job is gone, but may have handed its pipe to a process outside. So take no more than a pipe can hold.
  constexpr int kMostReads = 64;
  for (Tap& tap : taps) {
    for (int reads = 0; reads < kMostReads && draw(tap);) ++reads;
    tap.watch.reset();
    tap.pipe.reset();
    if (tap.file) os::seal(tap.file.get());
  }
}

saved::Capture Capture::save() const {
  saved::Capture saved{.limit = limit, .dropped = dropped};
  for (const Tap& tap : taps) saved.taps.push_back({save_fd(tap.pipe), tap.kept, save_fd(tap.file), tap.size});
  if (log) {
    saved.log_folder = log->folder();
    saved.logged = log->total();
  }
  return saved;
}

Capture Capture::restore(const saved::Capture& saved) {
  Capture capture{.limit = saved.limit, .dropped = saved.dropped};
  for (const saved::Tap& tap : saved.taps) {
    capture.taps.push_back({restore_fd(tap.pipe), tap.kept, restore_fd(tap.file), tap.size});
  }
  if (saved.log_folder) capture.log = os::LogWriter::resume(*saved.log_folder, saved.limit, saved.logged);
  return capture;
}

}  // namespace bulkhead::keeper
