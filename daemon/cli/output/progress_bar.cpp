#include "cli/output/progress_bar.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include "common/base/units.hpp"

namespace bulkhead::client {
namespace {

constexpr Duration kPeriod = 100ms;
constexpr std::size_t kWidestBar = 40;

}  // namespace

std::string draw_progress(const BatchProgress& progress, std::size_t columns) {
  const std::string failed = progress.failed > 0 ? text(", {} failed", progress.failed) : "";
  if (!progress.total || *progress.total == 0) {
    return text("{} done{} in {}, and more input to come", progress.done, failed,
                format_duration(std::chrono::floor<std::chrono::seconds>(progress.elapsed)))
        .substr(0, columns - 1);
  }
  const double share =
      static_cast<double>(progress.done) / static_cast<double>(std::max(*progress.total, progress.done));
  std::string figures =
      text("{}/{}{} {:.0f}%{}", progress.done, progress.exact ? "" : "~", *progress.total, share * 100, failed);
  if (progress.done > 0) {
    figures +=
        text(", ETA {}", format_duration(std::chrono::ceil<std::chrono::seconds>(progress.elapsed * (1 / share - 1))));
  }
  const std::size_t width = std::min(kWidestBar, columns - std::min(columns, figures.size() + 4));
  const auto filled = static_cast<std::size_t>(share * static_cast<double>(width));
  const std::string bar = width < 5 ? "" : text("[{}{}] ", std::string(filled, '#'), std::string(width - filled, '-'));
  return (bar + figures).substr(0, columns - 1);
}

std::optional<Duration> ProgressBar::update(BatchProgress progress) {
  if (!terminal_ || line_open_) return std::nullopt;
  const Instant now = clock_now();
  if (now >= due_) {
    winsize size{};
    ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    progress.elapsed = now - started_;
    const std::string line = text("\r{}\x1b[K", draw_progress(progress, size.ws_col > 0 ? size.ws_col : 80));
    if (terminal_->write(line) > 0) shown_ = true;
    due_ = now + kPeriod;
  }
  return due_ - now;
}

std::string_view ProgressBar::hide() {
  constexpr std::string_view kErase = "\r\x1b[K";
  if (!shown_) return {};
  shown_ = false;
  const ssize_t count = terminal_->write(kErase);
  if (count >= 0) return kErase.substr(count);
  return errno == EAGAIN ? kErase : std::string_view();
}

}  // namespace bulkhead::client
