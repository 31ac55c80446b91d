#include "bulkheadd/storage/ids.hpp"

#include "common/systemd/log.hpp"

namespace bulkhead::server {
namespace {

// Half a block lasts for seconds at the highest rate of jobs, which is longer than a sync takes.
constexpr JobId kBlock = 100'000;

}  // namespace

void Ids::start(JobId highest_known) {
  next_ = std::max(file_.read(), highest_known + 1);
  requested_ = next_ + kBlock;
  if (const auto reserved = reserve(requested_); !reserved) sd::log(sd::Level::error, reserved.error().message);
}

Result<JobId> Ids::peek() {
  if (requested_ - next_ < kBlock / 2) {
    requested_ += kBlock;
    thread_.post([this, end = requested_] {
      if (const auto reserved = reserve(end); !reserved) sd::log(sd::Level::error, reserved.error().message);
    });
  }
  // A stalled or failing disk may cost time, or the request, but never the uniqueness of ids.
  if (next_ >= reserved_) thread_.wait();
  if (next_ >= reserved_) TRY(reserve(requested_));
  return next_;
}

Result<> Ids::reserve(JobId end) {
  TRY(file_.write(end));
  reserved_ = end;
  return {};
}

void Ids::close() {
  thread_.wait();
  if (reserved_ > next_) static_cast<void>(reserve(next_));  // Failing that, the next daemon skips the rest.
}

}  // namespace bulkhead::server
