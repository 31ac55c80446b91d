#include "common/systemd/log.hpp"

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <sys/stat.h>
#include <systemd/sd-journal.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/os/background.hpp"
#include "common/os/file.hpp"

namespace bulkhead::sd {
namespace {

constexpr std::size_t kMostUnwritten = 10'000;

bool stderr_is_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat status {};
  return stream != nullptr && ::fstat(STDERR_FILENO, &status) == 0 &&
         stream == text("{}:{}", status.st_dev, status.st_ino);
}

struct Writer {
  os::Background thread{"log"};
  bool journal = stderr_is_journal();
  std::atomic<std::size_t> unwritten = 0;
  std::atomic<std::size_t> dropped = 0;

  void write(Level level, const std::string& message, std::vector<std::string> fields) const {
    const std::string_view program = ::program_invocation_short_name;
    if (!journal) {
      const char* label = level == Level::warning ? "warning: " : "";
      static_cast<void>(os::write_all(STDERR_FILENO, text("{}: {}{}\n", program, label, message)));
      return;
    }
    fields.push_back("MESSAGE=" + message);
    fields.push_back(text("PRIORITY={}", static_cast<int>(level)));
    fields.push_back(text("SYSLOG_IDENTIFIER={}", program));
    std::vector<iovec> parts;
    parts.reserve(fields.size());
    for (std::string& field : fields) parts.push_back({field.data(), field.size()});
    ::sd_journal_sendv(parts.data(), static_cast<int>(parts.size()));
  }
};

Writer& writer() {
  static auto* const instance = new Writer;  // Other threads may log until the very end.
  return *instance;
}

}  // namespace

void log(Level level, const std::string& message, std::vector<std::string> fields) {
  if (writer().unwritten >= kMostUnwritten) {
    ++writer().dropped;
    return;
  }
  ++writer().unwritten;
  writer().thread.post([level, message = printable(message), fields = std::move(fields)]() mutable {
    if (const std::size_t dropped = writer().dropped.exchange(0)) {
      writer().write(Level::warning, text("the log was too slow and lost {}", count_of(dropped, "line")), {});
    }
    writer().write(level, message, std::move(fields));
    --writer().unwritten;
  });
}

void flush_log() { writer().thread.wait(); }

bool Throttle::admit() {
  if (const Instant now = clock_now(); now >= period_end_) {
    if (seen_ > lines_) log(Level::info, text("left out {} about {}", count_of(seen_ - lines_, "line"), subject_));
    period_end_ = now + period_;
    seen_ = 0;
  }
  if (seen_ == lines_) {
    log(Level::info,
        text("further lines about {} are left out for {}", subject_, format_duration(period_end_ - clock_now())));
  }
  return ++seen_ <= lines_;
}

}  // namespace bulkhead::sd
