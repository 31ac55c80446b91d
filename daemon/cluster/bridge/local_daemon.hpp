#pragma once

#include "cli/client/connection.hpp"
#include "cluster/jetstream/nats.hpp"

namespace bulkhead::bridge {

// One thread's connection to this host's daemon. Unlike the client it never waits for a daemon to come back, since a
// bridge must fall silent about the jobs of one that is away.
class LocalDaemon {
 public:
  template <class Method>
  using Answer = tl::expected<typename Method::Out, protocol::Fault>;

  explicit LocalDaemon(std::optional<std::string> socket) : socket_(std::move(socket)) {}

  Result<> connect();
  [[nodiscard]] const std::string& path() const { return connection_->path(); }  // While it is connected.

  // Fails only if no answer came.
  template <class Method>
  Result<Answer<Method>> ask(const typename Method::In& request) {
    const protocol::Reply reply = TRY(exchange(protocol::request_message<Method>(request)));
    if (reply.fault) return Answer<Method>(tl::unexpect, *reply.fault);
    return Answer<Method>(TRY(client::Connection::decode<Method>(reply)));
  }

  template <class Method>
  Result<typename Method::Out> call(const typename Method::In& request) {
    Answer<Method> answer = TRY(ask<Method>(request));
    if (!answer) return cluster::try_again(answer.error().message);
    return std::move(*answer);
  }

  // The unfinished jobs of the bridge's user.
  Result<std::vector<api::Job>> own_jobs(std::optional<std::string> key = std::nullopt);

 private:
  Result<protocol::Reply> exchange(const std::string& request);

  std::optional<std::string> socket_;
  std::optional<client::Connection> connection_;
};

}  // namespace bulkhead::bridge
