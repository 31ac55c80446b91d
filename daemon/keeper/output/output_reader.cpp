#include "keeper/output/output_reader.hpp"

#include <sys/epoll.h>
#include <unistd.h>

#include <array>

#include "os/process.hpp"

namespace bulkhead::keeper {
namespace {

constexpr std::size_t kReadSize = 65536;

// Reads once, and returns whether that gave anything.
bool draw(Capture& capture, Capture::Tap& tap) {
  std::array<char, kReadSize> buffer;  // NOLINT(*-member-init)
  const ssize_t count = ::read(tap.pipe.get(), buffer.data(), buffer.size());
  if (count == 0) tap.watch.reset();
  if (count <= 0) return false;
  const std::string_view bytes(buffer.data(), count);
  if (capture.log) {
    capture.log->append(bytes);
  } else {
    const std::string_view fitting = bytes.substr(0, capture.limit - tap.kept.size());
    tap.kept += fitting;
    capture.dropped += bytes.size() - fitting.size();
  }
  return true;
}

}  // namespace

OutputReader::OutputReader(CpuSet cpus) : cpus_(std::move(cpus)) {
  thread_.post([this] { loop_.run(); });
}

OutputReader::~OutputReader() {
  loop_.post([this] { loop_.quit(); });
}

void OutputReader::start(std::shared_ptr<Capture> capture) {
  loop_.post([this, capture = std::move(capture)] {
    static_cast<void>(os::CpuMask(cpus_.numbers()).apply(0));  // Each time, since a reload moves all our threads.
    for (Capture::Tap& tap : capture->taps) {
      tap.watch = std::make_unique<event::Watch>(loop_, tap.pipe.get(), EPOLLIN,
                                                 [&all = *capture, &tap](std::uint32_t) { draw(all, tap); });
    }
  });
}

void OutputReader::finish(std::shared_ptr<Capture> capture, event::Loop& home, event::Task done) {
  loop_.post([capture = std::move(capture), &home, done = std::move(done)]() mutable {
    // The job is gone, but may have handed its pipe to a process outside. So take no more than a pipe can hold.
    constexpr int kMostReads = 64;
    for (Capture::Tap& tap : capture->taps) {
      for (int reads = 0; reads < kMostReads && draw(*capture, tap);) ++reads;
      tap.watch.reset();
      tap.pipe.reset();
    }
    home.post(std::move(done));
  });
}

}  // namespace bulkhead::keeper
