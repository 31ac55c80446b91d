#include <arpa/inet.h>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/config/config.hpp"

namespace bulkhead::config {
namespace {

bool is_address(int family, const std::string& host) {
  ::in6_addr parsed{};
  return host.find('\0') == std::string::npos && ::inet_pton(family, host.c_str(), &parsed) == 1;
}

// Names are not resolved: what the daemon listens on should not depend on DNS at boot.
bool is_host(const std::string& host) {
  if (host.starts_with('[') && host.ends_with(']')) return is_address(AF_INET6, host.substr(1, host.size() - 2));
  return is_address(AF_INET, host);
}

}  // namespace

Result<MetricsSpec> parse_metrics(std::string_view written) {
  const std::string address = lowercase(trim(written));
  if (address == "off" || address == "false" || address == "no" || address == "none") {
    return MetricsSpec{.address = std::nullopt};
  }
  const std::size_t colon = address.rfind(':');
  const bool bare = colon == std::string::npos;
  const std::string host = bare ? "" : address.substr(0, colon);
  const unsigned port = parse_integer<std::uint16_t>(address.substr(bare ? 0 : colon + 1)).value_or(0);
  if (port == 0) {
    return fail("{} is neither off nor HOST:PORT with a port from 1 to 65535, such as 127.0.0.1:9832",
                in_quotes(written));
  }
  if (host.empty()) {
    return fail("{0} names no host; write 127.0.0.1:{1} for this machine only, or 0.0.0.0:{1} for every network",
                in_quotes(written), port);
  }
  if (host != "localhost" && !is_host(host)) {
    return fail("{} is not localhost, an IPv4 address or an IPv6 address in brackets, such as [::1]", in_quotes(host));
  }
  return MetricsSpec{.address = text("{}:{}", host == "localhost" ? "127.0.0.1" : host, port), .must_bind = true};
}

}  // namespace bulkhead::config
