// A connection to NATS, which libnats makes again whenever it breaks. Any thread may use it.
#pragma once

#include <memory>
#include <optional>

#include "common/base/result.hpp"
#include "common/base/time.hpp"
#include "common/os/fd.hpp"

struct __natsConnection;
struct __natsSubscription;

namespace bulkhead::cluster {

// An error that may pass. Whether the request was carried out is not known.
inline Failure try_again(std::string message) { return Failure(Error{std::move(message), EAGAIN}); }
inline bool may_pass(const Error& error) { return error.number == EAGAIN; }

struct Access {
  std::string urls;                        // With commas between them.
  std::optional<std::string> credentials;  // "USER:PASSWORD", or the text of a .creds file.
};

Result<std::string> read_credentials(int fd, const std::string& path);

// Fails unless all that is sent stays on this machine or is under TLS.
Result<> check_private(const std::string& urls);

struct Message {
  std::string subject;
  std::string reply_to;
  std::string body;
  std::string status;  // Such as "408", in a notice of the server's.
};

class Subscription {
 public:
  // Nothing if none comes in time.
  std::optional<Message> next(Duration patience);
  [[nodiscard]] std::string subject() const;

 private:
  friend class Nats;
  std::shared_ptr<__natsSubscription> handle_;
};

class Nats {
 public:
  static Result<Nats> connect(const Access& access);

  // libnats gives up for good only when a server turns the credentials down.
  [[nodiscard]] bool is_closed() const;
  [[nodiscard]] std::string last_error() const;

  // The server's max_payload, which may change when the connection is made again.
  [[nodiscard]] std::size_t longest_message() const;

  // Fails if the server's latest complaint is that this user has no right to use `subject`, or to get replies.
  // By default any subject counts. The server drops what it refuses, so the sender sees only that nothing comes back.
  Result<> check_rights(std::string_view subject = {}) const;

  // Fails with EMSGSIZE if the body is too long for the server.
  Result<std::string> request(const std::string& subject, std::string_view body) const;

  // It may be lost.
  void publish(const std::string& subject, std::string_view body = {}, const std::string& reply_to = {}) const;

  Result<Subscription> subscribe(const std::string& subject) const;
  Result<Subscription> open_inbox() const;

 private:
  os::SharedFd credentials_;  // libnats reads them at each reconnect.
  std::shared_ptr<__natsConnection> handle_;
};

}  // namespace bulkhead::cluster
