#include "cli/client/pipeline.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/os/file.hpp"
#include "common/os/procfs.hpp"

namespace bulkhead::client {
namespace {

using Joins = std::vector<api::Join::In>;
using Pipes = std::vector<std::uint64_t>;

// By then most jobs have ended, or at least started, and need no help.
constexpr Duration kFirstLook = 100ms;
constexpr Duration kLongestPause = 5s;
constexpr std::size_t kMostEnclosingCommands = 8;

// It reads the link and does not follow it, since the file of another process may be on a disk that hangs.
std::optional<std::uint64_t> pipe_of(pid_t process, int fd) {
  constexpr std::string_view kPrefix = "pipe:[";
  std::array<char, 32> target{};
  const ssize_t length = ::readlink(text("/proc/{}/fd/{}", process, fd).c_str(), target.data(), target.size());
  const std::string_view name(target.data(), std::max<ssize_t>(length, 0));
  if (!name.starts_with(kPrefix)) return std::nullopt;
  return parse_integer<std::uint64_t>(name.substr(kPrefix.size(), name.size() - kPrefix.size() - 1));
}

bool is_full(int write_end) {
  pollfd room{write_end, POLLOUT};
  return ::poll(&room, 1, 0) == 0;
}

// Only for a process whose stdin is a pipe.
bool is_stdin_full(pid_t process) {
  const auto write_end = os::open_file(text("/proc/{}/fd/0", process), O_WRONLY | O_NONBLOCK | O_NOCTTY);
  return write_end && is_full(write_end->get());
}

pid_t parent_of(pid_t process) {
  const auto status = os::status_of(process);
  return status ? status->parent : 0;
}

// The commands that have run us and wait for us, such as xargs or a subshell, the nearest first.
std::vector<pid_t> enclosing_commands() {
  std::vector<pid_t> commands;
  for (pid_t next = ::getppid(); next > 0 && ::getpgid(next) == ::getpgrp(); next = parent_of(next)) {
    commands.push_back(next);
    if (commands.size() == kMostEnclosingCommands) break;
  }
  return commands;
}

bool holds_pipe(pid_t process, std::uint64_t pipe) {
  // A shell gives the pipes of >(...) the highest free numbers below 64, or from 10 on.
  for (int fd = STDERR_FILENO + 1; fd < 64; ++fd) {
    if (pipe_of(process, fd) == pipe) return true;
  }
  return false;
}

// `pipe`, which `reader` has as stdin, and those that feed it through the commands before it in its pipeline.
Pipes pipes_upstream_of(std::uint64_t pipe, pid_t reader) {
  // The stage of the pipeline may be a command that has run the reader, such as timeout.
  pid_t stage = reader;
  pid_t shell = parent_of(stage);
  while (pipe_of(shell, STDIN_FILENO) == pipe) stage = std::exchange(shell, parent_of(shell));
  // They are listed as they were forked, and a shell forks a pipeline from left to right.
  const std::string children = os::read_file(text("/proc/{0}/task/{0}/children", shell)).value_or("");
  const std::vector<std::string_view> siblings = split(children, ' ');
  Pipes pipes{pipe};
  auto sibling = std::ranges::find(siblings, text("{}", stage));
  while (sibling != siblings.begin() && pipes.size() < api::kMostPipes) {
    const pid_t process = parse_integer<pid_t>(trim(*--sibling)).value_or(0);
    const auto input = pipe_of(process, STDOUT_FILENO) == pipes.back() ? pipe_of(process, STDIN_FILENO) : std::nullopt;
    if (!input) break;
    pipes.push_back(*input);
  }
  // In `a | tee >(b)`, the parent of b has become tee.
  if (const auto input = pipe_of(shell, STDIN_FILENO); input && holds_pipe(shell, pipes.back())) {
    std::ranges::copy(pipes_upstream_of(*input, shell), std::back_inserter(pipes));
    pipes.resize(std::min(pipes.size(), api::kMostPipes));
  }
  return pipes;
}

// Whoever reads the output of an enclosing command waits for its end, and so for ours.
void add_enclosing_outputs(Joins& joins, const std::string& token, const std::vector<pid_t>& commands) {
  for (const pid_t command : commands) {
    const std::optional<std::uint64_t> pipe = pipe_of(command, STDOUT_FILENO);
    const auto is_the_same = [&](const api::Join::In& join) { return join.token == token && join.writes == pipe; };
    const bool is_our_input = pipe == pipe_at(STDIN_FILENO);  // As after `exec > >(bulkhead run ...)`.
    if (pipe && !is_our_input && std::ranges::none_of(joins, is_the_same)) joins.push_back({token, {}, pipe});
  }
}

// Whoever writes the input of an enclosing command waits for us only once that pipe is full.
void add_enclosing_inputs(Joins& joins, const std::vector<pid_t>& commands, std::optional<std::uint64_t> own_input) {
  std::optional<std::uint64_t> last = own_input;
  for (const pid_t command : commands) {
    const std::optional<std::uint64_t> pipe = pipe_of(command, STDIN_FILENO);
    if (!pipe || std::exchange(last, pipe) == pipe) continue;
    if (is_stdin_full(command)) joins.push_back({"", pipes_upstream_of(*pipe, command), std::nullopt});
  }
}

}  // namespace

std::optional<std::uint64_t> pipe_at(int fd) {
  struct stat status {};
  return ::fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) ? std::optional(status.st_ino) : std::nullopt;
}

void announce_pipes(Connection& connection) {
  Joins joins{{"", {}, pipe_at(STDOUT_FILENO)}};
  // `call` has read its input to the end by now, and then nobody can be waiting to write it.
  pollfd writers{STDIN_FILENO, 0};
  if (const auto input = pipe_at(STDIN_FILENO); input && ::poll(&writers, 1, 0) == 0) {
    joins.front().reads = pipes_upstream_of(*input, ::getpid());
  }
  add_enclosing_outputs(joins, "", enclosing_commands());
  for (const api::Join::In& join : joins) {
    if (join.reads.empty() && !join.writes) continue;
    connection.channel().send(protocol::request_message<api::Join>(join, protocol::Replies::none));
  }
}

void PipeSurvey::restart() {
  began_ = clock_now();
  look_at_ = began_ + kFirstLook;
  told_.clear();
}

Joins PipeSurvey::look_for_run(const std::string& token, const Pipes& further) {
  Pipes reads = input_ ? pipes_upstream_of(*input_, ::getpid()) : Pipes();
  reads.insert(reads.end(), further.begin(), further.end());
  reads.resize(std::min(reads.size(), api::kMostPipes));
  Joins joins{{token, std::move(reads), output_}, {token, {}, pipe_at(STDERR_FILENO)}};
  const std::vector<pid_t> commands = enclosing_commands();
  // Through a filter, the job's output may end up in theirs, and then the job can block on that too.
  add_enclosing_outputs(joins, output_ ? token : "", commands);
  add_enclosing_inputs(joins, commands, input_);
  return keep_news(std::move(joins));
}

Joins PipeSurvey::look_for_batch(const std::string& token, BatchState state) {
  Joins joins{{"", input_ && state.reads_no_input ? pipes_upstream_of(*input_, ::getpid()) : Pipes(), output_}};
  const std::vector<pid_t> commands = enclosing_commands();
  add_enclosing_outputs(joins, "", commands);
  add_enclosing_inputs(joins, commands, input_);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    if (!state.items_may_block || !pipe_at(fd) || !is_full(fd)) continue;
    joins.push_back({token, {}, pipe_at(fd)});
    add_enclosing_outputs(joins, token, commands);
  }
  return keep_news(std::move(joins));
}

Joins PipeSurvey::keep_news(Joins joins) {
  const Instant now = clock_now();
  look_at_ = now + std::clamp<Duration>((now - began_) / 2, kFirstLook, kLongestPause);
  std::erase_if(joins, [&](const api::Join::In& join) {
    return (join.reads.empty() && !join.writes) || !told_.emplace(join.token, join.reads, join.writes).second;
  });
  return joins;
}

}  // namespace bulkhead::client
