#include "cluster/gateway/gateway.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "cli/commands/commands.hpp"
#include "cluster/gateway/jobs.hpp"
#include "common/os/accounts.hpp"
#include "common/os/file.hpp"

namespace bulkhead::cluster {
namespace {

class Gateway {
 public:
  Gateway(Jobs& jobs, os::Fd socket)
      : jobs_(jobs), channel_(std::move(socket), os::Channel::Framing::nul_terminated, protocol::kLongestRequest) {}

  // Until the command hangs up.
  void serve() {
    for (pollfd socket{channel_.fd(), POLLIN}; channel_.fill() != os::Channel::Intake::end; ::poll(&socket, 1, -1)) {
      while (const auto message = channel_.next().value_or(std::nullopt)) {
        const Result<std::string> reply = answer(message->body);
        send(reply ? *reply : protocol::fault_message(fault_for(reply.error())));
      }
    }
  }

 private:
  static protocol::Fault fault_for(const Error& error) {
    if (error.number == -exit_status::kTryAgain) return {protocol::error::kRejected, error.message};
    if (error.number == -exit_status::kTimedOut) return {protocol::error::kTimedOut, error.message};
    return {protocol::error::kUnavailable, error.message};
  }

  template <class In, class Out>
  Result<std::string> call(Result<Out> (Jobs::*method)(In), const protocol::Request& request) {
    auto parameters = TRY(protocol::from_json<std::remove_cvref_t<In>>(request.parameters()));
    return protocol::reply_message(TRY((jobs_.*method)(std::move(parameters))), false);
  }

  Result<std::string> answer(const std::string& message) {
    const protocol::Request request = TRY(protocol::Request::parse(message));
    const std::string_view name = request.method.substr(request.method.rfind('.') + 1);
    if (name == api::Submit::kName) return call(&Jobs::submit, request);
    if (name == api::Show::kName) return call(&Jobs::show, request);
    if (name == api::Latest::kName) return call(&Jobs::latest, request);
    if (name == api::WaitAll::kName) return call(&Jobs::wait, request);
    if (name == api::Cancel::kName) return call(&Jobs::cancel, request);
    if (name == api::CancelAll::kName) return call(&Jobs::cancel_all, request);
    if (name == api::List::kName) return call(&Jobs::list, request);
    if (name != api::Logs::kName) return fail("{} does not work on a cluster", name);
    const auto stream = [this](const Jobs::Piece& piece) { send(protocol::reply_message(piece, true)); };
    const auto parameters = TRY(protocol::from_json<api::Logs::In>(request.parameters()));
    return protocol::reply_message(TRY(jobs_.logs(parameters, stream)), false);
  }

  void send(std::string_view reply) {
    channel_.send(reply);
    for (pollfd socket{channel_.fd(), POLLOUT}; channel_.flush() && channel_.unsent() > 0;) ::poll(&socket, 1, -1);
  }

  Jobs& jobs_;
  os::Channel channel_;
};

Result<Cluster> connect(const client::Invocation& invocation, Instant deadline) {
  Access access{*invocation.nats};
  if (const auto& path = invocation.creds) {
    TRY(check_private(access.urls));
    access.credentials = TRY(read_credentials(TRY(os::open_file(*path, O_RDONLY)).get(), *path));
  }
  return Cluster(TRY(patiently([&] { return Nats::connect(access); }, deadline)));
}

void mask_broken_pipes(int how) {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGPIPE);
  ::pthread_sigmask(how, &signals, nullptr);
}

}  // namespace

Result<int> run_command(client::Invocation invocation) {
  const auto timeout = invocation.command == "wait" ? TRY(invocation.duration("timeout")) : std::nullopt;
  const Instant deadline = timeout ? clock_now() + *timeout : kNever;
  // libnats has SIGPIPE ignored. It should end `logs | head` as ever, but not come of a connection that breaks.
  const auto on_broken_pipe = std::signal(SIGPIPE, SIG_IGN);
  mask_broken_pipes(SIG_BLOCK);
  // It is left to the exit, since libnats closes a connection under TLS from two threads without a lock.
  static const Cluster& cluster = *new Cluster(TRY(connect(invocation, deadline)));
  if (invocation.command == "status") {
    TRY(print_status(cluster, invocation.wants_json()));
    return 0;
  }

  const std::optional<os::Account> account = TRY(os::find_account(::geteuid()));
  const std::string user = account ? account->name : text("{}", ::geteuid());
  const auto jobs = std::make_shared<Jobs>(cluster, user, ::geteuid(), deadline);
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail_errno("cannot make a socket");
  }
  std::thread([jobs, end = ends[0]] { Gateway(*jobs, os::Fd(end)).serve(); }).detach();
  static_cast<void>(std::signal(SIGPIPE, on_broken_pipe));
  mask_broken_pipes(SIG_UNBLOCK);

  invocation.connect_to_cluster = [end = ends[1]] { return client::Connection::over(os::Fd(end), "the cluster"); };
  Result<int> status = client::handler_of(invocation.command)(invocation);
  if (status && jobs->last_word()) client::complain(*jobs->last_word());
  return status;
}

}  // namespace bulkhead::cluster
