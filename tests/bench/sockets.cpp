// Messages here are small, and each caller has one at a time, so one read is one message.
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <deque>
#include <map>

#include "common/base/units.hpp"
#include "common/os/file.hpp"
#include "common/os/socket.hpp"
#include "tool.hpp"

namespace bulkhead::bench {
namespace {

std::string receive(int fd) {
  static std::array<char, 1 << 20> buffer;
  return {buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(::read(fd, buffer.data(), buffer.size()), 0))};
}

class Poller {
 public:
  void add(int fd) {  // NOLINT(readability-make-member-function-const)
    epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
    ::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event);
  }

  int next() {
    while (next_ >= count_) {
      count_ = ::epoll_wait(epoll_.get(), ready_.data(), static_cast<int>(ready_.size()), -1);
      next_ = 0;
    }
    return ready_.at(next_++).data.fd;
  }

 private:
  os::Fd epoll_{::epoll_create1(0)};
  std::array<epoll_event, 64> ready_{};
  int count_ = 0;
  int next_ = 0;
};

struct Echo {
  os::Pipe input;
  os::Pipe output;
  int caller = -1;
};

Result<Echo> start_echo() {
  Echo worker{TRY(os::make_pipe()), TRY(os::make_pipe())};
  if (::fork() != 0) return worker;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::dup2(worker.input.read_end.get(), STDIN_FILENO);
  ::dup2(worker.output.write_end.get(), STDOUT_FILENO);
  ::_exit(echo({}) ? 0 : 1);
}

std::string fill(std::string message, std::size_t number) {
  for (std::size_t place = 0; (place = message.find("{#}", place)) != std::string::npos;) {
    message.replace(place, 3, std::to_string(number));
  }
  if (const std::size_t place = message.find("{token}"); place != std::string::npos) {
    message.replace(place, 7, text("{:x}{:016x}", wall_now().time_since_epoch().count(), os::random_number()));
  }
  return message;
}

}  // namespace

Result<> echo(Words /*words*/) {
  for (std::string line; !(line = receive(STDIN_FILENO)).empty();) {
    if (line == " ") continue;  // The readiness probe.
    TRY(os::write_all(STDOUT_FILENO, line.replace(line.find("input"), 5, "output")));
  }
  return {};
}

Result<> relay(Words words) {
  Poller poller;
  std::map<int, Echo> workers;
  std::vector<Echo*> idle;
  for (auto count = parse_integer(words[1]).value(); count > 0; --count) {
    Echo worker = TRY(start_echo());
    const int answers = worker.output.read_end.get();
    poller.add(answers);
    idle.push_back(&(workers[answers] = std::move(worker)));
  }
  const os::Fd listener = TRY(os::listen_at(words[0]));
  poller.add(listener.get());

  for (std::deque<std::pair<int, std::string>> waiting;;) {
    const int fd = poller.next();
    if (fd == listener.get()) {
      poller.add(::accept(fd, nullptr, nullptr));
    } else if (const auto worker = workers.find(fd); worker != workers.end()) {
      TRY(os::write_all(worker->second.caller, receive(fd) + '\0'));
      idle.push_back(&worker->second);
    } else if (std::string message = receive(fd); message.empty()) {
      ::close(fd);
    } else {
      message.back() = '\n';
      waiting.emplace_back(fd, std::move(message));
    }
    for (; !idle.empty() && !waiting.empty(); idle.pop_back(), waiting.pop_front()) {
      idle.back()->caller = waiting.front().first;
      TRY(os::write_all(idle.back()->input.write_end.get(), waiting.front().second));
    }
  }
}

Result<> load(Words words) {
  const std::size_t count = parse_integer(words[2]).value();
  const std::string message = std::string(words[3]) + '\0';
  Poller poller;
  std::vector<os::Fd> callers(parse_integer(words[1]).value());
  for (os::Fd& caller : callers) poller.add((caller = TRY(os::connect_to(words[0]))).get());

  std::map<int, Instant> asked;
  std::vector<Duration> times;
  const bool varies = fill(message, 0) != message;
  std::size_t sent = 0;
  const auto ask = [&](int fd) {
    asked[fd] = clock_now();
    return varies ? os::write_all(fd, fill(message, ++sent)) : os::write_all(fd, message);
  };
  const Instant start = clock_now();
  for (const os::Fd& caller : callers) TRY(ask(caller.get()));
  while (times.size() < count) {
    const int fd = poller.next();
    const std::string reply = receive(fd);
    if (reply.empty() || reply.starts_with(R"({"error")") || reply.find(R"("exit_code":125)") != std::string::npos) {
      return fail("a request failed: {}", reply);
    }
    if (reply.back() != '\0') continue;
    times.push_back(clock_now() - asked[fd]);
    if (times.size() + callers.size() <= count) TRY(ask(fd));
  }
  times.insert(times.begin(), clock_now() - start);
  for (const Duration time : times) std::printf("%f\n", in_seconds(time));
  return {};
}

}  // namespace bulkhead::bench
