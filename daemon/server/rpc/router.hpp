#pragma once

#include <functional>
#include <map>

#include "server/rpc/rpc_call.hpp"

namespace bulkhead::server {

enum class Access {
  anyone,
  streaming,     // It needs `more`.
  interjection,  // Sent oneway, it is served while another call is in progress.
  privileged,    // For root and the daemon's owner.
};

// From a method's name to its handler, which gets the parameters as their struct.
class Router {
 public:
  Router();

  template <class Method, class Handler>
  void add(Handler handler, Access access = Access::anyone) {
    add<typename Method::In>(text("io.bulkhead.{}", Method::kName), std::move(handler), access);
  }

  [[nodiscard]] bool interjects(const protocol::Request& request) const;
  void serve(const protocol::Request& request, const RpcCallPtr& call) const;

 private:
  struct Route {
    Access access = Access::anyone;
    bool takes_fds = false;
    std::function<void(const protocol::Json&, const RpcCallPtr&)> handle;
  };

  template <class In, class Handler>
  void add(const std::string& name, Handler handler, Access access) {
    constexpr bool kTakesFds = requires { In::kTakesFds; };
    routes_[name] = {access, kTakesFds,
                     [handler = std::move(handler)](const protocol::Json& parameters, const RpcCallPtr& call) {
                       In in;
                       if (const auto bad = protocol::read_json(parameters, in, protocol::Unknown::refused))
                         return refuse(*call, *bad);
                       handler(call, std::move(in));
                     }};
  }

  static void refuse(RpcCall& call, const protocol::BadField& field);

  std::map<std::string, Route, std::less<>> routes_;
};

protocol::Fault invalid_parameter(const protocol::BadField& field);

}  // namespace bulkhead::server
