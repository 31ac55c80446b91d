#include "cli/client/connection.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "cli/client/versions.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/base/version.hpp"
#include "common/os/socket.hpp"

namespace bulkhead::client {
namespace {

// A daemon that crashed leaves its socket behind, and one that was stopped does not.
constexpr Duration kCrashPatience = 60s;
constexpr Duration kStopPatience = 5s;
constexpr Duration kSlowestRetry = 100ms;

bool is_absent(const Error& error) { return error.number == ENOENT || error.number == ECONNREFUSED; }

// Fails if a handler ran. Signals that are blocked otherwise get through here.
Result<> pause_for(Duration delay) {
  const timespec time{0, std::chrono::nanoseconds(delay).count()};
  sigset_t none;
  ::sigemptyset(&none);
  if (::ppoll(nullptr, 0, &time, &none) < 0) return fail_errno("stopped waiting for the daemon");
  return {};
}

struct DaemonInfo {
  std::string version;
  BULKHEAD_FIELDS(version)
};

// The part of a request that a later daemon may know, if the fault is about one.
std::optional<std::string> unknown_part(const protocol::Fault& fault) {
  if (fault.name == protocol::error::kMethodNotFound) return "the method " + in_quotes(fault.method.value_or(""));
  if (fault.name != protocol::error::kInvalidParameter || !fault.parameter) return std::nullopt;
  const std::string parameter = in_quotes(*fault.parameter);
  if (fault.message.starts_with(parameter + " is not a parameter")) return parameter;
  if (fault.message.starts_with(parameter + " must be one of")) return "this value of " + parameter;
  return std::nullopt;
}

}  // namespace

// An error's number is an errno, or else the negative of an exit status.
int exit_status_of(const Error& error) { return error.number < 0 ? -error.number : exit_status::kOwnError; }

Failure failure_for(const protocol::Fault& fault) {
  const int status = fault.name == protocol::error::kRejected   ? exit_status::kTryAgain
                     : fault.name == protocol::error::kTimedOut ? exit_status::kTimedOut
                                                                : exit_status::kOwnError;
  return Failure(Error{fault.message, -status});
}

Result<Connection> Connection::open(const std::optional<std::string>& named) {
  const char* variable = std::getenv("BULKHEAD_SOCKET");
  const bool chosen = named || (variable != nullptr && *variable != '\0');
  Connection connection(named.value_or(variable != nullptr ? variable : ""), !chosen);
  auto connected = chosen ? connection.connect() : connection.find_daemon();
  // A job goes on while its daemon restarts, and should not fail for having asked just then.
  const bool in_a_job = std::getenv("BULKHEAD_POOL") != nullptr && variable != nullptr && connection.path_ == variable;
  if (!connected && (connected.error().number == EAGAIN || (in_a_job && is_absent(connected.error())))) {
    connected = connection.reopen();
  }
  if (!connected) return connection.with_cure(std::move(connected.error()));
  return connection;
}

Connection Connection::over(os::Fd socket, std::string name) {
  Connection connection(std::move(name), false);
  connection.is_to_a_daemon_ = false;
  connection.channel_.emplace(std::move(socket), os::Channel::Framing::nul_terminated, protocol::kLongestReply);
  return connection;
}

// A socket of the user's own that refuses is that of a daemon that is down, whose jobs are not meant for the system's.
Result<> Connection::find_daemon() {
  for (const std::string& path : os::user_sockets()) {
    path_ = path;
    auto connected = connect();
    if (connected || (connected.error().number != ENOENT && connected.error().number != EACCES)) return connected;
  }
  path_ = os::kSystemSocket;
  return connect();
}

Failure Connection::with_cure(Error error) const {
  struct stat status {};
  if (error.number == ECONNREFUSED && ::stat(path_.c_str(), &status) == 0 && !S_ISSOCK(status.st_mode)) {
    error.message = text("cannot connect to {}: it is not a socket", printable(path_));
  } else if (error.number == ECONNREFUSED && found_by_us_ && path_ != os::kSystemSocket) {
    error.message +=
        "; your own bulkheadd has crashed or is restarting: start it, or remove that socket to use the system's";
  } else if (is_absent(error)) {
    error.message += "; is bulkheadd running?";
  } else if (error.number == EACCES) {
    error.message += "; a system daemon is open to root, and to the group bulkhead from a member's next login";
  }
  return Failure(std::move(error));
}

Result<> Connection::connect() {
  os::Fd socket = TRY(os::connect_to(path_));
  if (const uid_t owner = found_by_us_ ? TRY(os::peer_of(socket.get())).uid : 0; owner != 0 && owner != ::geteuid()) {
    return fail("{} is served by user {}, who is neither root nor you; name it with --socket if you trust it",
                printable(path_), owner);
  }
  channel_.emplace(std::move(socket), os::Channel::Framing::nul_terminated, protocol::kLongestReply);
  return {};
}

Result<> Connection::reopen() {
  channel_.reset();
  const Instant start = clock_now();
  for (Duration delay = 1ms;; delay = std::min(2 * delay, kSlowestRetry)) {
    TRY(pause_for(delay));
    auto connected = connect();
    if (connected || !(is_absent(connected.error()) || connected.error().number == EAGAIN)) return connected;
    if (clock_now() >= deadline_)
      return Failure(Error{"gave up waiting while the daemon was away", -exit_status::kTimedOut});
    const Duration patience = connected.error().number == ENOENT ? kStopPatience : kCrashPatience;
    if (clock_now() - start < patience) continue;
    if (connected.error().number == EAGAIN) {
      return fail("the daemon at {} has accepted no connection for {}", printable(path_), format_duration(patience));
    }
    return fail("the daemon at {} went away, and did not return within {}", printable(path_),
                format_duration(patience));
  }
}

void Connection::flush() {
  auto flushed = channel_->flush();
  // All of one user's processes share a limit on descriptors in flight, and no event announces room in it.
  while (!flushed && flushed.error().number == ETOOMANYREFS && pause_for(5ms)) flushed = channel_->flush();
  if (!flushed && flushed.error().number != ETOOMANYREFS) channel_->discard_output();
}

Result<std::optional<protocol::Reply>> Connection::take_reply() {
  const auto message = TRY(channel_->next());
  if (!message) return std::nullopt;
  auto reply = protocol::Reply::parse(message->body);
  if (!reply) return fail("{} does not speak Varlink: {}", printable(path_), reply.error().message);
  if (reply->fault && is_to_a_daemon_) blame_version(*reply->fault);
  return std::move(*reply);
}

// Over a connection of its own, since replies to other requests may be on their way on this one.
Result<std::string> Connection::ask_version() const {
  Connection other = over(TRY(os::connect_to(path_)), path_);
  other.channel().send(R"({"method":"org.varlink.service.GetInfo"})");
  const auto reply = TRY(other.receive(kPatienceForALook));
  if (!reply) return fail("the daemon went away");
  return TRY(protocol::from_json<DaemonInfo>(reply->parameters())).version;
}

void Connection::blame_version(protocol::Fault& fault) const {
  const auto unknown = unknown_part(fault);
  if (!unknown) return;
  const auto its_version = ask_version();
  if (!its_version || !is_older_than_client(*its_version)) return;
  fault.message = text("the daemon does not know {}: it is version {}, and this client is {}. To upgrade it, {}",
                       *unknown, describe_version(*its_version), version(), how_to_restart());
}

std::string Connection::how_to_restart() const {
  return describe_restart(os::peer_of(channel_->fd()).value_or(os::Peer()).uid, path_);
}

Result<std::optional<protocol::Reply>> Connection::receive(std::optional<Duration> patience) {
  const auto timeout = std::chrono::duration_cast<std::chrono::milliseconds>(patience.value_or(-1ms));
  while (true) {
    if (auto reply = TRY(take_reply())) return reply;
    flush();
    pollfd socket{channel_->fd(), static_cast<short>(POLLIN | (channel_->unsent() > 0 ? POLLOUT : 0))};
    if (::poll(&socket, 1, static_cast<int>(timeout.count())) == 0 && is_ignored()) {
      return Failure(
          Error{text("the daemon at {} does not answer; see `journalctl -u bulkhead`", printable(path_)), ETIMEDOUT});
    }
    if (channel_->fill() == os::Channel::Intake::end) return std::nullopt;
  }
}

bool Connection::send_payload(std::string_view bytes) {
  for (pollfd socket{channel_->fd(), POLLOUT}; !bytes.empty(); ::poll(&socket, 1, -1)) {
    const ssize_t count = ::send(socket.fd, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) return false;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

std::string_view Connection::receive_some(std::size_t most) {
  constexpr std::size_t kLargestRead = 262144;
  if (channel_->unread() > 0) return channel_->take_bytes(most);
  payload_buffer_.resize(kLargestRead);
  for (pollfd socket{channel_->fd(), POLLIN};; ::poll(&socket, 1, -1)) {
    const ssize_t count = ::recv(socket.fd, payload_buffer_.data(), std::min(most, kLargestRead), 0);
    if (count >= 0) return std::string_view(payload_buffer_).substr(0, count);
    if (errno != EAGAIN) return {};
  }
}

bool Connection::is_answered_within(Duration patience) {
  flush();
  pollfd socket{channel_->fd(), POLLIN};
  return ::poll(&socket, 1, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(patience).count())) != 0;
}

bool Connection::is_ignored() const {
  int unread = 0;
  return ::ioctl(channel_->fd(), TIOCOUTQ, &unread) == 0 && unread > 0;
}

Result<> for_each_job(Connection& connection, api::List::In request,
                      const std::function<Result<>(const api::Job&)>& use) {
  do {
    const api::List::Out page = TRY(connection.call<api::List>(request));
    for (const api::Job& job : page.jobs) TRY(use(job));
    request.from = page.next;
  } while (request.from);
  return {};
}

}  // namespace bulkhead::client
