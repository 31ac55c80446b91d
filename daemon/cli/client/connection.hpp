#pragma once

#include "common/os/channel.hpp"
#include "common/protocol/api.hpp"
#include "common/protocol/varlink.hpp"

namespace bulkhead::client {

// The exit status for an error: 125, unless the daemon's answer means another.
int exit_status_of(const Error& error);
Failure failure_for(const protocol::Fault& fault);

template <class Method, class... Others>
constexpr bool kIsOneOf = (std::is_same_v<Method, Others> || ...);
template <class Method>
constexpr bool kOnlyLooks =
    kIsOneOf<Method, api::Status, api::Alerts, api::Holders, api::List, api::Show, api::Latest, api::Why>;
constexpr Duration kPatienceForALook = 8s;

// A connection to the daemon, which outlasts a restart of it.
class Connection {
 public:
  // Without `named`, it looks where the manual says.
  static Result<Connection> open(const std::optional<std::string>& named);

  // To a server that never restarts.
  static Connection over(os::Fd socket, std::string name);

  // Waits for a daemon to come back. A signal with a handler ends the wait, with EINTR.
  Result<> reopen();

  void close() { channel_.reset(); }
  [[nodiscard]] bool is_open() const { return channel_.has_value(); }

  // From then on, waiting for the daemon to come back fails with the status of a timeout.
  void give_up_at(Instant deadline) { deadline_ = deadline; }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] os::Channel& channel() { return *channel_; }

  // Writes what the socket takes now. Whether the daemon is gone shows when reading.
  void flush();

  // The step that makes the daemon the installed version, for people.
  [[nodiscard]] std::string how_to_restart() const;

  // The next reply that has been read already. If an older daemon refuses what it does not know, the fault's message
  // names both versions and how to restart it.
  Result<std::optional<protocol::Reply>> take_reply();

  // Sends what is queued and waits for a reply. Nothing means that the connection broke.
  // With `patience`, it fails if the daemon has not even read the request by then.
  Result<std::optional<protocol::Reply>> receive(std::optional<Duration> patience = std::nullopt);
  // Sends what is queued, and tells whether anything comes back in time.
  bool is_answered_within(Duration patience);
  // Whether the daemon has yet to read something that was sent. Under systemd, connecting succeeds without a daemon.
  [[nodiscard]] bool is_ignored() const;

  // The raw bytes that a reply has asked for. It fails if the connection breaks.
  bool send_payload(std::string_view bytes);
  // The next of those that a reply has announced, which last until the next use of the connection. Empty if it breaks.
  std::string_view receive_some(std::size_t most);

  // For requests that may be sent again. `before_resend` can amend this one.
  template <class Method>
  Result<typename Method::Out> call(typename Method::In request,
                                    const std::function<void(typename Method::In&)>& before_resend = nullptr) {
    while (true) {
      channel_->send(protocol::request_message<Method>(request));
      // Any other request would still be carried out after we had given up on it.
      if (const auto reply = TRY(receive(kOnlyLooks<Method> ? std::optional(kPatienceForALook) : std::nullopt))) {
        return decode<Method>(*reply);
      }
      TRY(reopen());
      if (before_resend) before_resend(request);
    }
  }

  template <class Method>
  static Result<typename Method::Out> decode(const protocol::Reply& reply) {
    if (reply.fault) return failure_for(*reply.fault);
    auto out = protocol::from_json<typename Method::Out>(reply.parameters());
    if (!out) return fail("cannot read the daemon's reply: {}", out.error().message);
    return out;
  }

 private:
  Connection(std::string path, bool found_by_us) : path_(std::move(path)), found_by_us_(found_by_us) {}

  Result<> connect();
  Result<> find_daemon();
  [[nodiscard]] Result<std::string> ask_version() const;
  void blame_version(protocol::Fault& fault) const;
  [[nodiscard]] Failure with_cure(Error error) const;

  std::string path_;
  bool found_by_us_;
  bool is_to_a_daemon_ = true;
  Instant deadline_ = kNever;
  std::optional<os::Channel> channel_;
  std::string payload_buffer_;
};

// Calls `use` for each job of a listing, page by page.
Result<> for_each_job(Connection& connection, api::List::In request,
                      const std::function<Result<>(const api::Job&)>& use);

}  // namespace bulkhead::client
