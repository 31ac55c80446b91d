#include "client/replay.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "base/text.hpp"
#include "base/units.hpp"
#include "os/file.hpp"

namespace bulkhead::client {

Replay::Replay() {
  struct stat status {};
  ::fstat(STDIN_FILENO, &status);
  if (S_ISFIFO(status.st_mode)) source_ = Source::pipe;
  if (S_ISSOCK(status.st_mode)) source_ = Source::socket;
  if (S_ISREG(status.st_mode) || S_ISBLK(status.st_mode)) source_ = Source::file;
  if (source_ == Source::file) file_offset_ = ::lseek(STDIN_FILENO, 0, SEEK_CUR);
}

Result<os::SharedFds> Replay::begin_attempt() {
  TRY(take_what_was_read());
  output_ = {};
  from_job_ = TRY(Outlet::open());
  job_input_ = os::SharedFd::borrowed(STDIN_FILENO);
  if (source_ == Source::file) {
    ::lseek(STDIN_FILENO, file_offset_, SEEK_SET);
  } else if (source_ != Source::device) {
    os::Pipe pipe = TRY(os::make_pipe());
    os::set_nonblocking(pipe.write_end.get());
    ::fcntl(pipe.write_end.get(), F_SETPIPE_SZ, PIPE_BUF);  // So that it is writable only when it is empty.
    to_job_ = std::move(pipe.write_end);
    job_input_ = os::SharedFd(std::move(pipe.read_end));
    fed_ = 0;
    job_wants_more_ = false;
  }
  return os::SharedFds{job_input_, from_job_->job_end(), os::SharedFd::borrowed(STDERR_FILENO)};
}

void Replay::prepare(std::vector<pollfd>& fds) const {
  // A slow reader slows the job, but never us: after a restart, the daemon cancels a job whose client stays away.
  if (is_held_up()) fds.push_back({outbox_.next_fd(), POLLOUT});
  if (from_job_ && !is_held_up()) fds.push_back({from_job_->fd(), POLLIN});
  if (to_job_) fds.push_back(job_wants_more_ ? pollfd{STDIN_FILENO, POLLIN} : pollfd{to_job_.get(), POLLOUT});
}

Result<> Replay::on_ready(std::span<const pollfd> fds) {
  for (const pollfd& ready : fds) {
    if (ready.revents == 0) continue;
    if (ready.fd == STDOUT_FILENO || ready.fd == STDERR_FILENO) {
      TRY(write_output());
    } else if (ready.fd == STDIN_FILENO) {
      TRY(lend_input());
    } else if (ready.fd == from_job_->fd()) {
      take_output(from_job_->read());
    } else {
      TRY(feed_job());
    }
  }
  return {};
}

void Replay::keep(Spool& spool, std::string_view bytes, const char* name) {
  spool.append(bytes);
  if (spool.overflow()) obstacle_ = spool.overflow();
  if (spool.size() > kLimit) obstacle_ = text("its {} is past the spool's limit of {}", name, format_size(kLimit));
}

Result<> Replay::feed_job() {
  TRY(take_input(lent_));  // The pipe is empty, unless the job has widened it in order to read ahead.
  job_wants_more_ = fed_ == input_.size();
  if (job_wants_more_) return {};
  const std::string piece = TRY(input_.read(fed_, PIPE_BUF));
  fed_ += std::max<ssize_t>(::write(to_job_.get(), piece.data(), piece.size()), 0);
  return {};
}

Result<> Replay::lend_input() {
  std::array<char, PIPE_BUF> copy;  // NOLINT(*-member-init)
  ssize_t count = source_ == Source::pipe ? ::tee(STDIN_FILENO, to_job_.get(), PIPE_BUF, SPLICE_F_NONBLOCK)
                                          : ::recv(STDIN_FILENO, copy.data(), copy.size(), MSG_PEEK | MSG_DONTWAIT);
  if (count > 0 && source_ == Source::socket) count = ::write(to_job_.get(), copy.data(), count);
  if (count < 0) return errno == EAGAIN ? Result<>() : fail_errno("cannot read stdin");
  if (count == 0) to_job_.reset();
  lent_ = count;
  job_wants_more_ = false;
  return {};
}

Result<> Replay::take_what_was_read() {
  int unread = 0;
  if (lent_ > 0) ::ioctl(job_input_.get(), FIONREAD, &unread);
  return take_input(lent_ - std::min<std::size_t>(lent_, unread));
}

Result<> Replay::take_input(std::size_t size) {
  if (lent_ == 0) return {};
  lent_ = 0;
  const std::string bytes = TRY(os::read_all(STDIN_FILENO, size));
  if (!obstacle_) keep(input_, bytes, "input");
  fed_ = input_.size();
  return {};
}

void Replay::take_output(std::string_view bytes) {
  keep(output_, bytes, "output");
  if (obstacle_) pass_on_output();
}

void Replay::pass_on_output() {
  outbox_.add(STDOUT_FILENO, std::move(output_));
  output_ = {};
}

void Replay::add_remark(std::string_view remark) {
  outbox_.add(STDERR_FILENO, text("bulkhead: {}\n", printable(remark)));
}

// As with any message of ours, a stderr that fails is no failure of the job's.
Result<> Replay::write_output() {
  Result<> written = outbox_.write_some();
  is_output_cut_ = outbox_.has_failed(STDOUT_FILENO);
  return is_output_cut_ ? written : Result<>();
}

Result<> Replay::finish() {
  if (is_output_cut_) return {};
  Result<> taken = take_what_was_read();
  if (from_job_) output_.append(from_job_->read_rest());
  pass_on_output();
  Result<> written = outbox_.finish();
  if (!written && written.error().number >= 0 && !outbox_.has_failed(STDOUT_FILENO)) written = outbox_.finish();
  is_output_cut_ = !written;
  return written ? taken : written;
}

}  // namespace bulkhead::client
