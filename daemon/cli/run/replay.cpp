#include "cli/run/replay.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/os/file.hpp"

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
  if (source_ == Source::file) {
    ::lseek(STDIN_FILENO, file_offset_, SEEK_SET);
  } else if (source_ != Source::device) {
    to_job_ = TRY(InputLoan::open());
    fed_ = 0;
    job_wants_more_ = false;
  }
  const os::SharedFd input = to_job_ ? to_job_->job_end() : os::SharedFd::borrowed(STDIN_FILENO);
  return os::SharedFds{input, from_job_->job_end(), os::SharedFd::borrowed(STDERR_FILENO)};
}

void Replay::prepare(std::vector<pollfd>& fds) const {
  // A slow reader slows the job, but never us: after a restart, the daemon cancels a job whose client stays away.
  if (is_held_up()) fds.push_back({outbox_.next_fd(), POLLOUT});
  if (from_job_ && !is_held_up()) fds.push_back({from_job_->fd(), POLLIN});
  if (to_job_) fds.push_back(job_wants_more_ ? pollfd{STDIN_FILENO, POLLIN} : pollfd{to_job_->fd(), POLLOUT});
}

Result<> Replay::on_ready(std::span<const pollfd> fds) {
  for (const pollfd& ready : fds) {
    if (ready.revents == 0) continue;
    if (ready.fd == STDOUT_FILENO || ready.fd == STDERR_FILENO) {
      TRY(write_output());
    } else if (ready.fd == STDIN_FILENO) {
      TRY(lend_input());
    } else if (ready.fd == from_job_->fd()) {
      take_output(from_job_->read(buffer_));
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
  const std::string_view taken = TRY(settle_loan());
  if (fed_ < input_.size()) {
    to_job_->lend(TRY(input_.read(fed_, to_job_->width(), buffer_)));
    return {};
  }
  // From a pipe the job gets more before the spool does, so that both work at once.
  job_wants_more_ = source_ != Source::pipe || to_job_->lend_from(STDIN_FILENO) <= 0;
  keep_input(taken);
  if (to_job_->width() == InputLoan::kWidest && !is_stdin_widened_) {
    widen_pipe(STDIN_FILENO, 4 * InputLoan::kWidest);  // So that its writer goes on while a part is lent.
    is_stdin_widened_ = true;
  }
  return {};
}

Result<> Replay::lend_input() {
  ssize_t count = 0;
  if (source_ == Source::pipe) {
    count = to_job_->lend_from(STDIN_FILENO);
  } else {
    const std::span<char> copy = room_in(buffer_, to_job_->width());
    count = ::recv(STDIN_FILENO, copy.data(), copy.size(), MSG_PEEK | MSG_DONTWAIT);
    if (count > 0) to_job_->lend({copy.data(), static_cast<std::size_t>(count)});
  }
  if (count < 0) return errno == EAGAIN ? Result<>() : fail_errno("cannot read stdin");
  if (count == 0) to_job_->close();
  job_wants_more_ = false;
  return {};
}

// Takes from our stdin what the job has read of it, and returns that.
Result<std::string_view> Replay::settle_loan() {
  const std::size_t size = TRY(to_job_->settle());
  if (fed_ < input_.size()) {
    fed_ += size;
    return std::string_view();
  }
  const std::span<char> room = room_in(buffer_, size);
  std::size_t taken = 0;
  while (taken < size) {
    const ssize_t count = ::read(STDIN_FILENO, &room[taken], size - taken);
    if (count < 0) return fail_errno("cannot read stdin");
    if (count == 0) break;
    taken += count;
  }
  return std::string_view(room.data(), taken);
}

Result<> Replay::take_what_was_read() {
  if (to_job_) keep_input(TRY(settle_loan()));
  return {};
}

void Replay::keep_input(std::string_view bytes) {
  if (bytes.empty() || obstacle_) return;
  keep(input_, bytes, "input");
  fed_ = input_.size();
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
