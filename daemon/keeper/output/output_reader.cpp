#include "keeper/output/output_reader.hpp"

#include <sys/epoll.h>

#include "common/os/process.hpp"

namespace bulkhead::keeper {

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
      if (!tap.pipe) continue;
      tap.watch = std::make_unique<event::Watch>(loop_, tap.pipe.get(), EPOLLIN,
                                                 [&all = *capture, &tap](std::uint32_t) { all.draw(tap); });
    }
  });
}

void OutputReader::finish(std::shared_ptr<Capture> capture, event::Loop& home, event::Task done) {
  loop_.post([capture = std::move(capture), &home, done = std::move(done)]() mutable {
    capture->finish();
    home.post(std::move(done));
  });
}

OutputReader::Pause OutputReader::pause() {
  Pause pause;
  const auto stands_still = std::make_shared<std::promise<void>>();
  const std::future<void> stood_still = stands_still->get_future();
  loop_.post([stands_still, ended = pause.get_future().share()] {
    stands_still->set_value();
    ended.wait();
  });
  stood_still.wait();
  return pause;
}

}  // namespace bulkhead::keeper
