#include "server/rpc/router.hpp"

#include "base/text.hpp"
#include "base/version.hpp"
#include "protocol/api.hpp"

namespace bulkhead::server {
namespace {

struct Info {
  std::string vendor = "bulkhead";
  std::string product = "bulkheadd";
  std::string version{bulkhead::version()};
  std::string url = "man:bulkheadd(8)";
  std::vector<std::string> interfaces{"io.bulkhead", "org.varlink.service"};
  BULKHEAD_FIELDS(vendor, product, version, url, interfaces)
};

struct InterfaceName {
  std::string interface;
  BULKHEAD_FIELDS(interface)
};

struct Description {
  std::string description;
  BULKHEAD_FIELDS(description)
};

protocol::Fault interface_not_found(std::string_view name) {
  protocol::Fault fault =
      protocol::fault(protocol::error::kInterfaceNotFound, "there is no interface {}", in_quotes(name));
  fault.interface = shorten(name, api::kLongestName);
  return fault;
}

}  // namespace

Router::Router() {
  add<api::Nothing>(
      "org.varlink.service.GetInfo", [](const RpcCallPtr& call, api::Nothing) { call->reply(Info()); }, Access::anyone);
  add<InterfaceName>(
      "org.varlink.service.GetInterfaceDescription",
      [](const RpcCallPtr& call, const InterfaceName& in) {
        const auto description = api::describe_interface(in.interface);
        description ? call->reply(Description{*description}) : call->fail(interface_not_found(in.interface));
      },
      Access::anyone);
}

bool Router::interjects(const protocol::Request& request) const {
  const auto route = request.oneway ? routes_.find(request.method) : routes_.end();
  return route != routes_.end() && route->second.access == Access::interjection;
}

void Router::serve(const protocol::Request& request, const RpcCallPtr& call) const {
  const auto route = routes_.find(request.method);
  if (route == routes_.end()) {
    const std::string_view interface = request.method.substr(0, request.method.rfind('.'));
    if (interface != "io.bulkhead" && interface != "org.varlink.service")
      return call->fail(interface_not_found(interface));
    protocol::Fault fault =
        protocol::fault(protocol::error::kMethodNotFound, "there is no method {}", in_quotes(request.method));
    fault.method = shorten(request.method, api::kLongestName);
    return call->fail(fault);
  }
  if (route->second.access == Access::privileged && !call->caller().privileged) {
    return call->fail(
        protocol::fault(protocol::error::kNotPermitted, "only root and the daemon's owner may control pools"));
  }
  if (route->second.access == Access::streaming && !call->takes_many()) {
    return call->fail(
        protocol::fault(protocol::error::kExpectedMore, R"({} sends several replies; set "more")", request.method));
  }
  if (call->has_fds() && !route->second.takes_fds) {
    return call->fail(protocol::fault(protocol::error::kInvalid, "{} takes no descriptors", request.method));
  }
  route->second.handle(request.parameters(), call);
}

void Router::refuse(RpcCall& call, const protocol::BadField& field) { call.fail(invalid_parameter(field)); }

protocol::Fault invalid_parameter(const protocol::BadField& field) {
  const protocol::BadField named{field.name.empty() ? "parameters" : field.name, field.problem};
  return {.name = protocol::error::kInvalidParameter, .message = protocol::describe(named), .parameter = named.name};
}

}  // namespace bulkhead::server
