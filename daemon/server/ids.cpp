#include "server/ids.hpp"

#include "systemd/log.hpp"

namespace bulkhead::server {
namespace {

// Half a block lasts for seconds at the highest rate of jobs, which is longer than a sync takes.
constexpr JobId kBlock = 100'000;

}  // namespace

void Ids::start(JobId highest_known) {
  next_ = std::max(file_.read(), highest_known + 1);
  reserve(requested_ = next_ + kBlock);
}

JobId Ids::take() {
  if (requested_ - next_ < kBlock / 2) thread_.post([this, end = requested_ += kBlock] { reserve(end); });
  if (next_ + 1 >= reserved_) thread_.wait();  // A stalled disk may cost time, but never the uniqueness of ids.
  return next_++;
}

void Ids::reserve(JobId end) {
  if (const auto written = file_.write(end); !written) sd::log(sd::Level::error, written.error().message);
  reserved_ = end;
}

void Ids::close() {
  thread_.wait();
  if (requested_ > 0) reserve(next_);
}

}  // namespace bulkhead::server
