// Varlink's envelopes and errors.
#pragma once

#include <optional>
#include <string>

#include "common/model/outcome.hpp"
#include "common/protocol/codec.hpp"

namespace bulkhead::protocol {

// The kernel accepts at most 6 MiB of arguments and environment, which fit even if every byte needs an escape.
constexpr std::size_t kLongestRequest = std::size_t{40} << 20U;
constexpr std::size_t kLongestReply = std::size_t{128} << 20U;

namespace error {
constexpr const char* kRejected = "io.bulkhead.Rejected";
constexpr const char* kExpired = "io.bulkhead.Expired";
constexpr const char* kNoSuchPool = "io.bulkhead.NoSuchPool";
constexpr const char* kNoSuchJob = "io.bulkhead.NoSuchJob";
constexpr const char* kNoSuchLease = "io.bulkhead.NoSuchLease";
constexpr const char* kNotPermitted = "io.bulkhead.NotPermitted";
constexpr const char* kInvalid = "io.bulkhead.Invalid";
constexpr const char* kDeadlock = "io.bulkhead.Deadlock";
constexpr const char* kLimitExceeded = "io.bulkhead.LimitExceeded";
constexpr const char* kUnavailable = "io.bulkhead.Unavailable";
constexpr const char* kTimedOut = "io.bulkhead.TimedOut";
constexpr const char* kInterfaceNotFound = "org.varlink.service.InterfaceNotFound";
constexpr const char* kMethodNotFound = "org.varlink.service.MethodNotFound";
constexpr const char* kInvalidParameter = "org.varlink.service.InvalidParameter";
constexpr const char* kExpectedMore = "org.varlink.service.ExpectedMore";
}  // namespace error

// An error reply. Each has a message for people; the other fields belong to particular errors.
struct Fault {
  std::string name;
  std::string message;
  std::optional<std::string> pool;
  std::optional<Rejection> reason;
  std::optional<std::string> parameter;
  std::optional<std::string> method;
  std::optional<std::string> interface;

  BULKHEAD_FIELDS(message, pool, reason, parameter, method, interface)
};

template <class... Args>
Fault fault(const char* name, Pattern<Args...> pattern, const Args&... arguments) {
  return {.name = name, .message = text(pattern, arguments...)};
}

// With `many_and_remarks` the caller also takes an api::Remark between the replies of its method. It says so beside
// "more" and not in a parameter, since a daemon that does not know it must still serve the request.
enum class Replies { one, many, none, many_and_remarks };

struct Envelope {
  Document message;

  [[nodiscard]] const Json& parameters() const;
};

struct Request : Envelope {
  std::string_view method;
  Replies replies = Replies::one;

  static Result<Request> parse(std::string_view message);
};

struct Reply : Envelope {
  std::optional<Fault> fault;
  bool continues = false;

  static Result<Reply> parse(std::string_view message);
};

template <class Method>
std::string request_message(const typename Method::In& parameters, Replies replies = Replies::one) {
  constexpr std::array kFlags = {"", R"("more":true,)", R"("oneway":true,)", R"("more":true,"remarks":true,)"};
  std::string out = text(R"({{"method":"io.bulkhead.{}",{}"parameters":)", Method::kName,
                         kFlags.at(static_cast<std::size_t>(replies)));
  write_json(out, parameters, Nulls::omitted_with_blanks);
  out += '}';
  return out;
}

template <Record Out>
std::string reply_message(const Out& parameters, bool continues) {
  std::string out;
  out.reserve(256);  // Most replies need no more.
  out += continues ? R"({"continues":true,"parameters":)" : R"({"parameters":)";
  write_json(out, parameters, Nulls::written);
  out += '}';
  return out;
}

std::string fault_message(const Fault& fault);

}  // namespace bulkhead::protocol
