#include "client/replay.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "base/units.hpp"
#include "client/signals.hpp"

namespace bulkhead::client {

Replay::Replay() {
  struct stat status {};
  ::fstat(STDIN_FILENO, &status);
  is_device_ = S_ISCHR(status.st_mode);
  if (S_ISREG(status.st_mode)) file_offset_ = ::lseek(STDIN_FILENO, 0, SEEK_CUR);
}

Result<os::SharedFds> Replay::begin_attempt() {
  output_ = {};
  from_job_ = TRY(Outlet::open());
  job_input_ = os::SharedFd::borrowed(STDIN_FILENO);
  if (file_offset_) {
    ::lseek(STDIN_FILENO, *file_offset_, SEEK_SET);
  } else if (!is_device_) {
    os::Pipe pipe = TRY(os::make_pipe());
    os::set_nonblocking(pipe.write_end.get());
    to_job_ = std::move(pipe.write_end);
    job_input_ = os::SharedFd(std::move(pipe.read_end));
    fed_ = 0;
    unfed_.clear();
  }
  return os::SharedFds{job_input_, from_job_->job_end(), os::SharedFd::borrowed(STDERR_FILENO)};
}

void Replay::prepare(std::vector<pollfd>& fds) {
  if (from_job_) fds.push_back({from_job_->fd(), POLLIN});
  const bool caught_up = unfed_.empty() && fed_ >= input_.size();
  if (caught_up && input_ended_) to_job_.reset();
  if (to_job_) fds.push_back(caught_up ? pollfd{STDIN_FILENO, POLLIN} : pollfd{to_job_.get(), POLLOUT});
}

Result<> Replay::on_ready(std::span<const pollfd> fds) {
  for (const pollfd& ready : fds) {
    if (ready.revents == 0) continue;
    if (ready.fd == from_job_->fd()) {
      TRY(take_output());
    } else {
      TRY(ready.fd == STDIN_FILENO ? read_input() : feed_job());
    }
  }
  return {};
}

void Replay::keep(Spool& spool, std::string_view bytes, const char* name) {
  if (const auto kept = spool.append(bytes); !kept) obstacle_ = kept.error().message;
  if (spool.size() > kLimit) obstacle_ = text("its {} is past the spool's limit of {}", name, format_size(kLimit));
}

Result<> Replay::read_input() {
  std::array<char, 65536> buffer;  // NOLINT(*-member-init)
  const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
  if (count < 0) return errno == EAGAIN ? Result<>() : fail_errno("cannot read stdin");
  input_ended_ = count == 0;
  unfed_.assign(buffer.data(), count);
  if (!obstacle_) keep(input_, unfed_, "input");
  return {};
}

Result<> Replay::feed_job() {
  if (unfed_.empty()) unfed_ = TRY(input_.read(fed_));
  const ssize_t count = std::max<ssize_t>(::write(to_job_.get(), unfed_.data(), unfed_.size()), 0);
  unfed_.erase(0, count);
  fed_ += count;
  return {};
}

// Whether there was any.
Result<bool> Replay::take_output() {
  const std::string bytes = from_job_->read();
  if (!obstacle_) {
    keep(output_, bytes, "output");
  } else {
    TRY(std::exchange(output_, {}).write_to(STDOUT_FILENO));
    TRY(signals::write(STDOUT_FILENO, bytes));
  }
  return !bytes.empty();
}

Result<> Replay::finish() {
  for (bool more = from_job_.has_value(); more;) more = TRY(take_output());
  TRY(output_.write_to(STDOUT_FILENO));
  return {};
}

}  // namespace bulkhead::client
