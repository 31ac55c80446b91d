// GNU parallel's job log: a heading, and then a line of nine fields for each item that has ended.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/base/bytes.hpp"
#include "common/base/time.hpp"
#include "common/os/fd.hpp"

namespace bulkhead::client {

// A command line for any POSIX shell, in the very bytes that parallel would choose.
std::string quote_as_parallel(const Words& words);

struct LogEntry {
  std::uint64_t number = 0;
  WallTime started;
  Duration ran{};
  std::uint64_t output_bytes = 0;
  int exit_value = 0;
  int signal = 0;
  std::string command;

  [[nodiscard]] std::string line() const;
};

struct LoggedCommand {
  enum class Verdict { same_item, other_item, unknown };

  std::string text;  // Without its quoting.
  bool has_succeeded = false;
  bool may_be_cut = false;

  // People mend a command and then resume, so another command may still be for the same item. NULs part `arguments`.
  [[nodiscard]] Verdict compare(std::string_view command, std::string_view arguments) const;
};

enum class Resume { nothing, unfinished, failed_too };

// Reads a log, piece by piece, for the items that need not run again.
class LoggedItems {
 public:
  explicit LoggedItems(Resume resume = Resume::nothing) : resume_(resume) {}

  Result<> add(std::string_view bytes);
  Result<> end();

  [[nodiscard]] bool is_done(std::uint64_t number) const;
  [[nodiscard]] std::uint64_t done_count() const { return done_count_; }

  [[nodiscard]] std::size_t skipped_failures() const;

  // A line that is added to the input, or taken from it, shifts all after it. So it is enough to compare the last of
  // each run of items that are done, and those that failed. Only their commands are kept.
  [[nodiscard]] const LoggedCommand* command_of(std::uint64_t number) const;

  // What must be mended before the log grows: the bytes of a last line that says too little, or a missing newline.
  [[nodiscard]] std::uint64_t cut_bytes() const { return cut_bytes_; }
  [[nodiscard]] bool lacks_newline() const { return lacks_newline_; }

 private:
  Result<> read_line(std::string_view line, bool has_newline);
  void mark_done(std::uint64_t number);
  void forget_command_within_a_run(std::uint64_t number);

  Resume resume_;
  std::map<std::uint64_t, std::uint64_t> done_;  // The first and the last of each run.
  std::uint64_t done_count_ = 0;
  std::map<std::uint64_t, LoggedCommand> commands_;

  std::string line_;  // Only its start, since a command may be megabytes long.
  std::uint64_t line_size_ = 0;
  std::uint64_t lines_ = 0;
  std::uint64_t cut_bytes_ = 0;
  bool lacks_newline_ = false;
};

class JobLog {
 public:
  // The value of --joblog: a file, one to append to after a "+", or "-" for stdout.
  JobLog(std::string_view name, Resume resume);

  // Changes nothing.
  [[nodiscard]] Result<LoggedItems> read() const;

  // Locks the file, and empties it or reads and mends it.
  Result<LoggedItems> open();
  Result<> append(std::string_view line) const;
  [[nodiscard]] bool is_on_stdout() const { return path_ == "-"; }

 private:
  [[nodiscard]] Result<LoggedItems> read_from(int fd) const;
  [[nodiscard]] Failure about_the_file(const Error& error) const;

  std::string path_;
  Resume resume_;
  bool keeps_lines_;
  os::Fd file_;
};

}  // namespace bulkhead::client
