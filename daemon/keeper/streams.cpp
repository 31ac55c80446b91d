#include "keeper/streams.hpp"

#include <unistd.h>

#include "common/os/file.hpp"

namespace bulkhead::keeper {
namespace {

void hand_over(int pipe, const Identity& user) {
  if (user.uid != ::geteuid()) {
    [[maybe_unused]] const int changed = ::fchown(pipe, user.uid, user.gid);
  }
}

Result<os::SharedFd> open_input(const Launch& order, const PassedFds& passed) {
  if (passed.input) return passed.input;
  return os::SharedFd(TRY(order.input.empty() ? os::open_dev_null() : os::memory_file(order.input.view())));
}

Result<os::SharedFd> open_tap(Capture& capture, const Identity& user) {
  os::Pipe pipe = TRY(make_pipe_for(user));
  os::set_nonblocking(pipe.read_end.get());
  capture.taps.push_back({std::move(pipe.read_end)});
  return os::SharedFd(std::move(pipe.write_end));
}

}  // namespace

Result<os::Pipe> make_pipe_for(const Identity& user) {
  os::Pipe pipe = TRY(os::make_pipe());
  hand_over(pipe.write_end.get(), user);
  return pipe;
}

Result<PassedFds> PassedFds::sort(const Launch& order, const os::SharedFds& fds) {
  PassedFds passed;
  std::vector<os::SharedFd*> uses;
  if (order.stdio == Stdio::passed) {
    for (os::SharedFd& stream : passed.stdio) uses.push_back(&stream);
  }
  if (order.stdio == Stdio::in_place) uses = {&passed.socket, &passed.pidfd};
  if (order.cwd_passed) uses.push_back(&passed.folder);
  if (order.enclosures && order.enclosures->input) uses.push_back(&passed.input);
  if (order.enclosures && order.enclosures->words) uses.push_back(&passed.words);
  if (fds.size() != uses.size()) return fail("the keeper has run out of file descriptors");
  for (std::size_t index = 0; index < fds.size(); ++index) *uses[index] = fds[index];
  return passed;
}

Result<Streams> Streams::open(const Launch& order, const PassedFds& passed, const os::SharedFd& to_writer) {
  const Identity& user = order.context.identity;
  if (order.stdio == Stdio::passed) {
    for (const os::SharedFd& pipe : passed.stdio) {
      if (order.tethered) hand_over(pipe.get(), user);
    }
    return Streams{passed.stdio};
  }
  const os::SharedFd input = TRY(open_input(order, passed));
  if (order.stdio == Stdio::file) return Streams{{input, to_writer, to_writer}};

  const auto capture = std::make_shared<Capture>(Capture{.limit = order.output_limit});
  if (order.stdio == Stdio::logged) capture->log.emplace(order.output_path, order.output_limit);
  if (to_writer) return Streams{{input, to_writer, to_writer}, capture};
  const os::SharedFd output = TRY(open_tap(*capture, user));
  const os::SharedFd errors = order.stdio == Stdio::captured ? TRY(open_tap(*capture, user)) : output;
  return Streams{{input, output, errors}, capture};
}

}  // namespace bulkhead::keeper
