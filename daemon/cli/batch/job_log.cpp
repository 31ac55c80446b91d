#include "cli/batch/job_log.hpp"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "cli/batch/items.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/model/item_command.hpp"
#include "common/os/file.hpp"

namespace bulkhead::client {
namespace {

constexpr std::string_view kLogHeading = "Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand";
constexpr std::size_t kKeptOfALine = 4096;

std::string quote_word(std::string_view word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '+' || letter == '-' || letter == '.' ||
           letter == '/';
  };
  if (word.empty()) return "''";
  if (std::ranges::all_of(word, is_plain)) return std::string(word);
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? R"('"'"')" : std::string_view(&letter, 1);
  quoted += '\'';
  // An apostrophe at either end has left an empty pair of quotes.
  if (word.ends_with('\'')) quoted.resize(quoted.size() - 2);
  if (word.starts_with('\'')) quoted.erase(0, 2);
  return quoted;
}

// Without -q, parallel quotes the same command in another way.
std::string without_quoting(std::string_view command) {
  std::string bare(command);
  std::erase_if(bare, [](char letter) { return std::string_view("'\"\\\r\n\0", 6).find(letter) != std::string::npos; });
  return bare;
}

bool has_word(std::string_view text, std::string_view word) {
  const auto is_letter_at = [&](std::size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
    if ((at == 0 || !is_letter_at(at - 1)) && !is_letter_at(at + word.size())) return true;
  }
  return false;
}

struct LogLine {
  std::uint64_t number = 0;
  bool has_succeeded = false;
  std::string_view command;
};

Result<LogLine> parse_log_line(std::string_view line) {
  enum Field { kSeq, kHost, kStarttime, kJobRuntime, kSend, kReceive, kExitval, kSignal };
  std::array<std::string_view, kSignal + 1> fields;
  for (std::string_view& field : fields) {
    const std::size_t tab = line.find('\t');
    if (tab == std::string::npos) return fail("is not nine fields with tabs between");
    field = trim(line.substr(0, tab));
    line.remove_prefix(tab + 1);
  }
  const auto bad = [&](Field field) {
    return fail("has {} for {}", in_quotes(fields.at(field)), split(kLogHeading, '\t').at(field));
  };
  // Of these we need nothing, but they give away a line that was cut and then written on.
  for (const Field field : {kStarttime, kJobRuntime, kSend, kReceive}) {
    if (fields.at(field).find_first_not_of("0123456789.,+-eE") != std::string::npos) return bad(field);
  }
  const auto number = parse_integer(fields[kSeq]);
  if (!number || *number < 1) return bad(kSeq);
  const auto exit_value = parse_integer(fields[kExitval]);
  if (!exit_value) return bad(kExitval);
  const auto signal = parse_integer(fields[kSignal]);
  if (!signal) return bad(kSignal);
  return LogLine{static_cast<std::uint64_t>(*number), *exit_value == 0 && *signal == 0, line};
}

// A power cut can leave zeros in place of what was written last.
bool may_begin_a_log_line(std::string_view start, bool is_first) {
  start = start.substr(0, start.find('\0'));
  if (is_first) return !start.empty() && kLogHeading.starts_with(start);
  return start.substr(0, start.find('\t')).find_first_not_of("0123456789") == std::string::npos;
}

bool is_stdin(const struct stat& file) {
  struct stat input {};
  return ::fstat(STDIN_FILENO, &input) == 0 && input.st_dev == file.st_dev && input.st_ino == file.st_ino;
}

}  // namespace

std::string quote_as_parallel(const Words& words) {
  std::string line;
  for (const std::string_view word : words.split()) line.append(line.empty() ? "" : " ").append(quote_word(word));
  return line;
}

std::string LogEntry::line() const {
  std::string on_one_line = command;
  std::ranges::replace(on_one_line, '\n', '\0');
  return text("{}\t:\t{:.3f}\t{:10.3f}\t0\t{}\t{}\t{}\t{}\n", number, in_seconds(started.time_since_epoch()),
              in_seconds(ran), output_bytes, exit_value, signal, on_one_line);
}

LoggedCommand::Verdict LoggedCommand::compare(std::string_view command, std::string_view arguments) const {
  const std::string present = without_quoting(command);
  if (may_be_cut ? present.starts_with(text) : present == text) return Verdict::same_item;
  if (may_be_cut) return Verdict::unknown;
  for (const std::string_view argument : split(arguments, '\0')) {
    const std::string stem = without_quoting(stem_of(argument));  // Nearly every replacement string has it.
    if (!has_word(present, stem)) return Verdict::unknown;
    if (!has_word(text, stem)) return Verdict::other_item;
  }
  return Verdict::same_item;
}

Result<> LoggedItems::add(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, bytes.find('\n'));
    line_ += piece.substr(0, kKeptOfALine - line_.size());
    line_size_ += piece.size();
    if (piece.size() == bytes.size()) break;
    bytes.remove_prefix(piece.size() + 1);
    TRY(read_line(line_, true));
    line_.clear();
    line_size_ = 0;
  }
  return {};
}

// A last line that has come as far as its command says all that matters.
Result<> LoggedItems::end() {
  if (line_size_ > 0) {
    const Result<> read = read_line(line_, false);
    if (!read && !may_begin_a_log_line(line_, lines_ == 1)) return Failure(read.error());
    lacks_newline_ = read.has_value();
    cut_bytes_ = read ? 0 : line_size_;
  }
  return {};
}

Result<> LoggedItems::read_line(std::string_view line, bool has_newline) {
  ++lines_;
  line = TRY(without_byte_order_mark(line, lines_ == 1));
  if (trim(line).empty() || trim(line) == kLogHeading) return {};
  const Result<LogLine> parsed = parse_log_line(line);
  if (!parsed && line.starts_with(text("{}\r", kLogHeading))) {
    return fail(R"(its lines end with a bare CR; convert them with `tr '\r' '\n'`)");
  }
  if (!parsed && lines_ == 1) {
    return fail("it does not begin with the heading of a job log, Seq to Command with tabs between, but with {}",
                in_quotes(shorten(line, 80)));
  }
  if (!parsed) {
    return fail("line {} {}; mend it, or remove it to run its item again: {}", lines_, parsed.error().message,
                in_quotes(shorten(line, 80)));
  }
  if (resume_ == Resume::nothing) return {};
  if (resume_ == Resume::unfinished || parsed->has_succeeded) mark_done(parsed->number);
  commands_[parsed->number] = {without_quoting(parsed->command), parsed->has_succeeded,
                               !has_newline || line.size() > kKeptOfALine / 2};
  forget_command_within_a_run(parsed->number - 1);
  forget_command_within_a_run(parsed->number);
  return {};
}

void LoggedItems::mark_done(std::uint64_t number) {
  if (is_done(number)) return;
  ++done_count_;
  const auto following = done_.extract(number + 1);
  const auto run = is_done(number - 1) ? std::prev(done_.upper_bound(number)) : done_.try_emplace(number).first;
  run->second = following ? following.mapped() : number;
}

void LoggedItems::forget_command_within_a_run(std::uint64_t number) {
  const LoggedCommand* command = command_of(number);
  const bool next_is_logged = is_done(number + 1) || commands_.contains(number + 1);
  if (command != nullptr && command->has_succeeded && next_is_logged) commands_.erase(number);
}

bool LoggedItems::is_done(std::uint64_t number) const {
  const auto later = done_.upper_bound(number);
  return later != done_.begin() && number <= std::prev(later)->second;
}

std::size_t LoggedItems::skipped_failures() const {
  return std::ranges::count_if(commands_,
                               [&](const auto& entry) { return !entry.second.has_succeeded && is_done(entry.first); });
}

const LoggedCommand* LoggedItems::command_of(std::uint64_t number) const {
  const auto found = commands_.find(number);
  return found == commands_.end() ? nullptr : &found->second;
}

JobLog::JobLog(std::string_view name, Resume resume)
    : path_(name.substr(name.starts_with('+') ? 1 : 0)),
      resume_(resume),
      keeps_lines_(name.starts_with('+') || resume != Resume::nothing) {}

Result<LoggedItems> JobLog::read() const {
  if (resume_ == Resume::nothing) return LoggedItems();
  const auto file = os::open_file(path_, O_RDONLY);
  if (!file && file.error().number == ENOENT) return LoggedItems();
  if (!file) return Failure(file.error());
  return read_from(file->get());
}

Result<LoggedItems> JobLog::read_from(int fd) const {
  LoggedItems logged(resume_);
  while (true) {
    const auto piece = os::read_all(fd, 65536);
    if (!piece) return about_the_file(piece.error());
    if (const Result<> read = piece->empty() ? logged.end() : logged.add(*piece); !read)
      return about_the_file(read.error());
    if (piece->empty()) return logged;
  }
}

Result<LoggedItems> JobLog::open() {
  const int flags = (keeps_lines_ ? O_RDWR : O_WRONLY) | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY;
  file_.reset(is_on_stdout() ? ::dup(STDOUT_FILENO) : ::open(path_.c_str(), flags, 0666));
  struct stat status {};
  if (!file_ || ::fstat(file_.get(), &status) != 0) return fail_errno("cannot open the job log {}", printable(path_));

  LoggedItems logged;
  off_t size = 0;
  if (S_ISREG(status.st_mode) && !is_on_stdout()) {
    if (is_stdin(status)) return about_the_file({"it is also the input"});
    if (::flock(file_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      return about_the_file({"another batch is writing to it"});
    }
    if (keeps_lines_) logged = TRY(read_from(file_.get()));
    if (keeps_lines_) size = ::lseek(file_.get(), 0, SEEK_CUR) - static_cast<off_t>(logged.cut_bytes());
    if (::ftruncate(file_.get(), size) != 0) return fail_errno("cannot write to the job log {}", printable(path_));
  } else if (resume_ != Resume::nothing) {
    return about_the_file({"a batch resumes only from a regular file"});
  }
  if (size == 0) TRY(append(text("{}\n", kLogHeading)));
  if (logged.lacks_newline()) TRY(append("\n"));
  return logged;
}

Result<> JobLog::append(std::string_view line) const {
  if (const auto written = os::write_all(file_.get(), line); !written) return about_the_file(written.error());
  return {};
}

Failure JobLog::about_the_file(const Error& error) const {
  return fail("the job log {}: {}", printable(path_), error.message);
}

}  // namespace bulkhead::client
