#include "cluster/jetstream/nats.hpp"

#include <arpa/inet.h>
#include <nats/nats.h>

#include "common/base/text.hpp"
#include "common/os/file.hpp"

namespace bulkhead::cluster {
namespace {

constexpr Duration kRequestPatience = 2s;
constexpr Duration kPingPeriod = 3s;
constexpr Duration kReconnectPause = 200ms;
constexpr std::size_t kLongestCredentials = 65536;

std::int64_t in_milliseconds(Duration duration) {
  return std::max(std::chrono::ceil<std::chrono::milliseconds>(duration), 1ms).count();
}

bool is_under_tls(std::string_view url) { return trim(url).starts_with("tls://"); }
bool is_a_creds_file(std::string_view credentials) { return credentials.starts_with("-----BEGIN NATS USER JWT"); }

// Without a scheme, and without a password, which no message may show.
std::string_view address_in(std::string_view url) {
  if (const std::size_t scheme = url.find("://"); scheme != std::string_view::npos) url.remove_prefix(scheme + 3);
  if (const std::size_t user = url.rfind('@'); user != std::string_view::npos) url.remove_prefix(user + 1);
  return trim(url.substr(0, url.find('/')));
}

bool is_on_loopback(std::string_view url) {
  const std::string_view address = address_in(url);
  const std::string host(address.substr(0, address.find(':')));
  in_addr number{};
  if (::inet_pton(AF_INET, host.c_str(), &number) == 1) return ::ntohl(number.s_addr) >> 24U == IN_LOOPBACKNET;
  return host == "localhost" || address.starts_with("[::1]");
}

// libnats begins its text with the place in its source.
std::string cause_of(natsStatus status) {
  const char* detail = ::nats_GetLastError(nullptr);
  const std::string_view cause = detail != nullptr ? detail : ::natsStatus_GetText(status);
  const std::size_t place_end = cause.starts_with('(') ? cause.find("): ") : std::string_view::npos;
  return printable(place_end == std::string_view::npos ? cause : cause.substr(place_end + 3));
}

Message take_message(natsMsg* message) {
  const auto copy = [](const char* string) { return std::string(string != nullptr ? string : ""); };
  const char* status = nullptr;
  ::natsMsgHeader_Get(message, "Status", &status);
  Message taken{copy(::natsMsg_GetSubject(message)), copy(::natsMsg_GetReply(message)), {}, copy(status)};
  if (const int size = ::natsMsg_GetDataLength(message); size > 0) taken.body.assign(::natsMsg_GetData(message), size);
  ::natsMsg_Destroy(message);
  return taken;
}

// Returns the file that libnats is to read, if any.
Result<os::SharedFd> set_credentials(natsOptions* options, const std::string& credentials) {
  if (!is_a_creds_file(credentials)) {
    const std::size_t colon = credentials.find(':');
    ::natsOptions_SetUserInfo(options, credentials.substr(0, colon).c_str(), credentials.substr(colon + 1).c_str());
    return os::SharedFd();
  }
  os::SharedFd file(TRY(os::memory_file(credentials + '\n')));
  ::natsOptions_SetUserCredentialsFromFiles(options, text("/proc/self/fd/{}", file.get()).c_str(), nullptr);
  return file;
}

// libnats 3.4 leaves out a signature that begins with a zero byte, so one login in 256 with a .creds file is refused.
// Each try signs another nonce.
constexpr int kTriesWithASignature = 4;

natsStatus connect_with(natsOptions* options, int tries, natsConnection*& connection) {
  natsStatus status = NATS_CONNECTION_AUTH_FAILED;
  while (status == NATS_CONNECTION_AUTH_FAILED && tries-- > 0) status = ::natsConnection_Connect(&connection, options);
  return status;
}

}  // namespace

Result<std::string> read_credentials(int fd, const std::string& path) {
  const auto contents = os::read_all(fd, kLongestCredentials);
  if (!contents) return fail("cannot read {}: {}", printable(path), describe_errno(contents.error().number));
  const std::string credentials(trim(*contents));
  const bool is_a_password = credentials.find(':') != std::string::npos && credentials.find('\n') == std::string::npos;
  if (is_a_password || is_a_creds_file(credentials)) return credentials;
  return fail("{} must have one line, USER:PASSWORD, or be a .creds file of NATS", printable(path));
}

Result<> check_private(const std::string& urls) {
  for (const std::string_view url : split(urls, ',')) {
    if (is_under_tls(url) || is_on_loopback(url)) continue;
    return fail("{0} is not on loopback, so it needs TLS: write tls://{0}", printable(address_in(url)));
  }
  return {};
}

std::optional<Message> Subscription::next(Duration patience) {
  natsMsg* message = nullptr;
  const natsStatus status = ::natsSubscription_NextMsg(&message, handle_.get(), in_milliseconds(patience));
  if (status == NATS_OK) return take_message(message);
  if (status == NATS_NO_RESPONDERS) return Message{.status = "503"};
  if (status != NATS_TIMEOUT) ::nats_Sleep(in_milliseconds(std::min(patience, kReconnectPause)));
  return std::nullopt;
}

std::string Subscription::subject() const {
  const char* subject = ::natsSubscription_GetSubject(handle_.get());
  return subject != nullptr ? subject : "";
}

Result<Nats> Nats::connect(const Access& access) {
  std::vector<std::string> urls;
  std::vector<std::string_view> addresses;
  for (const std::string_view url : split(access.urls, ',')) {
    urls.emplace_back(trim(url));
    addresses.push_back(address_in(url));
  }
  if (urls.empty()) return fail("--nats needs a URL, such as nats://127.0.0.1:4222");
  std::vector<const char*> servers;
  for (const std::string& url : urls) servers.push_back(url.c_str());
  const bool wants_tls = std::ranges::any_of(urls, is_under_tls);

  natsOptions* options = nullptr;
  if (const natsStatus status = ::natsOptions_Create(&options); status != NATS_OK) return fail("{}", cause_of(status));
  const std::shared_ptr<natsOptions> owner(options, ::natsOptions_Destroy);
  ::natsOptions_SetServers(options, servers.data(), static_cast<int>(servers.size()));
  ::natsOptions_SetName(options, ::program_invocation_short_name);
  ::natsOptions_SetSecure(options, wants_tls);
  // The servers that a plain one on loopback tells of may be anywhere.
  ::natsOptions_SetIgnoreDiscoveredServers(options, access.credentials && !wants_tls);
  // Without a handler, libnats prints the server's complaints to stderr. `check_rights` reads them instead.
  ::natsOptions_SetErrorHandler(
      options, [](natsConnection*, natsSubscription*, natsStatus, void*) {}, nullptr);
  ::natsOptions_SetSendAsap(options, true);
  ::natsOptions_SetFailRequestsOnDisconnect(options, true);
  ::natsOptions_SetWriteDeadline(options, in_milliseconds(2 * kPingPeriod));
  ::natsOptions_SetPingInterval(options, in_milliseconds(kPingPeriod));
  ::natsOptions_SetMaxReconnect(options, -1);
  ::natsOptions_SetReconnectWait(options, in_milliseconds(kReconnectPause));
  Nats nats;
  if (access.credentials) nats.credentials_ = TRY(set_credentials(options, *access.credentials));

  natsConnection* connection = nullptr;
  const natsStatus status = connect_with(options, nats.credentials_ ? kTriesWithASignature : 1, connection);
  if (status == NATS_OK) {
    nats.handle_.reset(connection, ::natsConnection_Destroy);
    return nats;
  }
  const std::string message =
      text("cannot connect to NATS at {}: {}", printable(join(addresses, ", ")), cause_of(status));
  if (status == NATS_CONNECTION_AUTH_FAILED) return Failure(Error{message + "; check --creds", EACCES});
  const bool is_away = status == NATS_NO_SERVER || status == NATS_TIMEOUT || status == NATS_IO_ERROR ||
                       status == NATS_SYS_ERROR || status == NATS_CONNECTION_CLOSED;
  return is_away ? try_again(message) : fail("{}", message);
}

bool Nats::is_closed() const { return ::natsConnection_IsClosed(handle_.get()); }

std::string Nats::last_error() const {
  const char* detail = nullptr;
  return ::natsStatus_GetText(::natsConnection_GetLastError(handle_.get(), &detail));
}

std::size_t Nats::longest_message() const { return ::natsConnection_GetMaxPayload(handle_.get()); }

Result<> Nats::check_rights(std::string_view subject) const {
  const char* detail = nullptr;
  if (::natsConnection_GetLastError(handle_.get(), &detail) != NATS_NOT_PERMITTED) return {};
  const std::string complaint = detail;
  if (complaint.find(subject) == std::string::npos && complaint.find("_INBOX.") == std::string::npos) return {};
  return fail(
      "NATS says: {}; its user must be allowed to publish to $JS.API.>, $JS.ACK.> and bulkhead.>, and to subscribe to "
      "_INBOX.> and bulkhead.>",
      printable(complaint));
}

// libnats would keep what is sent while it reconnects, and send it when it is stale.
Result<std::string> Nats::request(const std::string& subject, std::string_view body) const {
  if (is_closed()) return fail("NATS has closed the connection: {}", last_error());
  if (::natsConnection_IsReconnecting(handle_.get())) return try_again("the connection to NATS is broken");
  natsMsg* reply = nullptr;
  const natsStatus status = ::natsConnection_Request(&reply, handle_.get(), subject.c_str(), body.data(),
                                                     static_cast<int>(body.size()), in_milliseconds(kRequestPatience));
  if (status == NATS_OK) return take_message(reply).body;
  if (status == NATS_MAX_PAYLOAD) {
    return Failure(
        Error{text("a message of {} bytes is past the NATS server's max_payload of {}", body.size(), longest_message()),
              EMSGSIZE});
  }
  TRY(check_rights(subject));
  return try_again(text("JetStream does not answer ({}); it must be enabled, and most of its servers be up",
                        ::natsStatus_GetText(status)));
}

void Nats::publish(const std::string& subject, std::string_view body, const std::string& reply_to) const {
  if (::natsConnection_IsReconnecting(handle_.get())) return;
  const int size = static_cast<int>(body.size());
  if (reply_to.empty()) {
    ::natsConnection_Publish(handle_.get(), subject.c_str(), body.data(), size);
  } else {
    ::natsConnection_PublishRequest(handle_.get(), subject.c_str(), reply_to.c_str(), body.data(), size);
  }
}

Result<Subscription> Nats::subscribe(const std::string& subject) const {
  natsSubscription* handle = nullptr;
  const natsStatus status = ::natsConnection_SubscribeSync(&handle, handle_.get(), subject.c_str());
  if (status != NATS_OK) return fail("cannot subscribe to {}: {}", subject, cause_of(status));
  Subscription subscription;
  subscription.handle_.reset(handle, ::natsSubscription_Destroy);
  return subscription;
}

Result<Subscription> Nats::open_inbox() const { return subscribe(text("_INBOX.{:016x}", os::random_number())); }

}  // namespace bulkhead::cluster
