#include "common/event/pump.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <optional>

namespace bulkhead::event {
namespace {

constexpr std::size_t kMostSpliced = std::size_t{1} << 20U;
constexpr std::size_t kMostCopied = 65536;
constexpr int kStepsInATurn = 16;

bool is_writable(int fd) {
  pollfd polled{fd, POLLOUT};
  return ::poll(&polled, 1, 0) > 0;
}

}  // namespace

// One transfer under way. Until it has ended, the loop touches only `is_stopped`.
class Pump::Run {
 public:
  Run(Transfer transfer, Done done) : transfer_(std::move(transfer)), done_(std::move(done)) {}

  [[nodiscard]] pollfd awaited() const {
    return awaits_sink_ ? pollfd{transfer_.to.get(), POLLOUT} : pollfd{transfer_.from.get(), POLLIN};
  }

  [[nodiscard]] Duration patience() const { return awaited().fd == transfer_.paced ? credit_ : kLongestStall; }

  std::optional<End> take_turn(bool is_ready, Duration waited) {
    if (is_stopped) return End::stopped;
    if (awaited().fd == transfer_.paced) credit_ -= waited;
    for (int steps = 0; is_ready && steps < kStepsInATurn && !is_whole(); ++steps) {
      const ssize_t count = transfer_.head.empty() ? move_some() : write_head();
      if (count == 0 || (count < 0 && errno != EAGAIN)) return End::broken;
      if (count < 0) {
        // A splice does not say which of its ends would block.
        const bool has_bytes = !transfer_.from || transfer_.is_from_file || !transfer_.head.empty();
        awaits_sink_ = transfer_.to && (has_bytes || !is_writable(transfer_.to.get()));
        break;
      }
      credit_ = std::min(kLongestStall, credit_ + Duration(1s) * count / static_cast<std::int64_t>(kSlowestPace));
    }
    if (is_whole()) return End::whole;
    return credit_ <= 0s ? std::optional(End::too_slow) : std::nullopt;
  }

  void finish(End end) { std::exchange(done_, nullptr)(end, std::move(transfer_)); }

  std::atomic<bool> is_stopped = false;

 private:
  [[nodiscard]] bool is_whole() const { return transfer_.left == 0 && transfer_.head.empty(); }

  ssize_t write_head() {
    const ssize_t count = ::write(transfer_.to.get(), transfer_.head.data(), transfer_.head.size());
    if (count > 0) transfer_.head.erase(0, count);
    return count;
  }

  ssize_t move_some() {
    const ssize_t count = transfer_.from && transfer_.to ? pass_pages(std::min(transfer_.left, kMostSpliced))
                                                         : copy_some(std::min(transfer_.left, kMostCopied));
    if (count > 0) transfer_.left -= count;
    return count;
  }

  [[nodiscard]] ssize_t pass_pages(std::size_t size) const {
    if (transfer_.is_from_file) return ::sendfile(transfer_.to.get(), transfer_.from.get(), nullptr, size);
    return ::splice(transfer_.from.get(), nullptr, transfer_.to.get(), nullptr, size, SPLICE_F_NONBLOCK);
  }

  ssize_t copy_some(std::size_t size) {
    static const std::string zeros(kMostCopied, '\0');
    if (transfer_.to) return ::write(transfer_.to.get(), zeros.data(), size);
    std::array<char, kMostCopied> bytes;  // NOLINT(*-member-init)
    const ssize_t count = ::read(transfer_.from.get(), bytes.data(), transfer_.is_from_packets ? bytes.size() : size);
    if (count <= 0) return count;
    const std::string_view all(bytes.data(), count);
    const std::string_view wanted = all.substr(0, size);
    if (transfer_.keeps) transfer_.kept += wanted;
    transfer_.excess = all.substr(wanted.size());
    return std::ssize(wanted);
  }

  Transfer transfer_;
  Done done_;
  bool awaits_sink_ = static_cast<bool>(transfer_.to);
  Duration credit_ = kLongestStall;
};

Pump::~Pump() {
  const std::lock_guard lock(mutex_);
  is_closing_ = true;
  ::eventfd_write(doorbell_.get(), 1);
}

std::weak_ptr<Pump::Run> Pump::start(Transfer transfer, Done done) {
  const bool is_empty = transfer.left == 0 && transfer.head.empty();
  auto run = std::make_shared<Run>(std::move(transfer), std::move(done));
  if (is_empty) {
    loop_.later([run] { run->finish(End::whole); });
    return run;
  }
  const std::lock_guard lock(mutex_);
  new_.push_back(run);
  if (is_working_) {
    ::eventfd_write(doorbell_.get(), 1);
    return run;
  }
  is_working_ = true;
  doorbell_.reset(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  thread_.post([this] { work(); });
  return run;
}

void Pump::stop(const std::weak_ptr<Run>& run) {
  const auto under_way = run.lock();
  if (!under_way) return;
  under_way->is_stopped = true;
  const std::lock_guard lock(mutex_);
  ::eventfd_write(doorbell_.get(), 1);
}

// Whether there is work.
bool Pump::take_new(std::vector<std::shared_ptr<Run>>& runs) {
  const std::lock_guard lock(mutex_);
  std::ranges::move(new_, std::back_inserter(runs));
  new_.clear();
  // What the callbacks hold belongs to the loop's thread.
  if (is_closing_) runs.swap(new_);
  is_working_ = !runs.empty();
  if (!is_working_) doorbell_.reset();
  return is_working_;
}

void Pump::work() {
  std::vector<std::shared_ptr<Run>> runs;
  std::vector<pollfd> polled;
  while (take_new(runs)) {
    Duration patience = kLongestStall;
    polled.clear();
    for (const auto& run : runs) {
      polled.push_back(run->awaited());
      patience = std::min(patience, run->is_stopped ? 0s : run->patience());
    }
    polled.push_back({doorbell_.get(), POLLIN});
    const Instant before = clock_now();
    ::poll(polled.data(), polled.size(), static_cast<int>(patience / 1ms) + (patience > 0s ? 1 : 0));
    const Duration waited = clock_now() - before;
    eventfd_t rings = 0;
    if (polled.back().revents != 0) ::eventfd_read(doorbell_.get(), &rings);

    for (std::size_t place = 0; place < runs.size(); ++place) {
      const std::optional<End> end = runs[place]->take_turn(polled[place].revents != 0, waited);
      if (end) loop_.post([run = std::move(runs[place]), end = *end] { run->finish(end); });
    }
    std::erase(runs, nullptr);
  }
}

}  // namespace bulkhead::event
