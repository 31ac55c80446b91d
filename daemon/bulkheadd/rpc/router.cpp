#include "bulkheadd/rpc/router.hpp"

#include "common/base/text.hpp"
#include "common/base/version.hpp"
#include "common/protocol/api.hpp"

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

protocol::Fault not_found(std::string_view method) {
  const std::string_view interface = method.substr(0, method.rfind('.'));
  if (interface != "io.bulkhead" && interface != "org.varlink.service") return interface_not_found(interface);
  protocol::Fault fault = protocol::fault(protocol::error::kMethodNotFound, "there is no method {}", in_quotes(method));
  fault.method = shorten(method, api::kLongestName);
  return fault;
}

void describe_interface(const RpcCallPtr& call, const InterfaceName& in) {
  const auto description = api::describe_interface(in.interface);
  if (!description) return call->fail(interface_not_found(in.interface));
  call->reply(Description{*description});
}

}  // namespace

Router::Router() {
  add(
      "org.varlink.service.GetInfo", keep<api::Nothing>,
      [](const RpcCallPtr& call, api::Nothing) { call->reply(Info()); }, Access::anyone);
  add("org.varlink.service.GetInterfaceDescription", keep<InterfaceName>, describe_interface, Access::anyone);
}

Router::Parsed Router::parse(std::string_view message) const {
  const auto request = protocol::Request::parse(message);
  if (!request)
    return {refusal(protocol::fault(protocol::error::kInvalid, "bad message: {}", request.error().message))};
  const auto route = routes_.find(request->method);
  if (route == routes_.end()) return {refusal(not_found(request->method)), request->replies};
  return {route->second.read(request->parameters()), request->replies, &*route};
}

void Router::serve(const Parsed& parsed, const RpcCallPtr& call) {
  if (parsed.route == nullptr) return parsed.serve(call);
  const auto& [method, route] = *parsed.route;
  if (route.access == Access::privileged && !call->caller().privileged) {
    return call->fail(
        protocol::fault(protocol::error::kNotPermitted, "only root and the daemon's owner may control pools"));
  }
  if (route.access == Access::streaming && !call->takes_many()) {
    return call->fail(
        protocol::fault(protocol::error::kExpectedMore, R"({} sends several replies; set "more")", method));
  }
  if (call->has_fds() && !route.takes_fds) {
    return call->fail(protocol::fault(protocol::error::kInvalid, "{} takes no descriptors", method));
  }
  parsed.serve(call);
}

Router::Serve Router::refusal(const protocol::BadField& field) { return refusal(invalid_parameter(field)); }

Router::Serve Router::refusal(protocol::Fault fault) {
  return [fault = std::move(fault)](const RpcCallPtr& call) { call->fail(fault); };
}

protocol::Fault invalid_parameter(const protocol::BadField& field) {
  const protocol::BadField named{field.name.empty() ? "parameters" : field.name, field.problem};
  return {.name = protocol::error::kInvalidParameter, .message = protocol::describe(named), .parameter = named.name};
}

}  // namespace bulkhead::server
