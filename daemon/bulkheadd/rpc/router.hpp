#pragma once

#include <functional>
#include <map>

#include "bulkheadd/rpc/rpc_call.hpp"

namespace bulkhead::server {

enum class Access {
  anyone,
  streaming,     // It needs `more`.
  interjection,  // Sent oneway, it is served while another call is in progress.
  overtaking,    // As that, and with a reply too, which then waits for its turn.
  privileged,    // For root and the daemon's owner.
};

template <class T>
using Checked = tl::expected<T, protocol::Fault>;

// From a method's name to its handler, which gets the parameters as their struct.
class Router {
  using Serve = std::function<void(const RpcCallPtr&)>;

  struct Route {
    Access access = Access::anyone;
    bool takes_fds = false;
    std::function<Serve(const protocol::Json&)> read;
  };

 public:
  // A message that has been read as far as it can be without knowing its caller.
  struct Parsed {
    Serve serve;
    protocol::Replies replies = protocol::Replies::one;
    const std::pair<const std::string, Route>* route = nullptr;

    [[nodiscard]] bool has(Access access) const { return route != nullptr && route->second.access == access; }
    [[nodiscard]] bool interjects() const {
      return replies == protocol::Replies::none && (has(Access::interjection) || has(Access::overtaking));
    }
  };

  Router();

  template <class Method, class Handler>
  void add(Handler handler, Access access = Access::anyone) {
    add<Method>(keep<typename Method::In>, std::move(handler), access);
  }

  // `prepare` checks the parameters and turns them into what `handler` takes. It is the place for all work that grows
  // with the request, since for a large one it runs on another thread.
  template <class Method, class Prepared, class Handler>
  void add(Checked<Prepared> (*prepare)(typename Method::In), Handler handler, Access access = Access::anyone) {
    add(text("io.bulkhead.{}", Method::kName), prepare, std::move(handler), access);
  }

  // Any thread may call this.
  [[nodiscard]] Parsed parse(std::string_view message) const;
  static void serve(const Parsed& parsed, const RpcCallPtr& call);

 private:
  template <class In>
  static Checked<In> keep(In in) {
    return in;
  }

  template <class In, class Prepared, class Handler>
  void add(const std::string& name, Checked<Prepared> (*prepare)(In), Handler handler, Access access) {
    constexpr bool kTakesFds = requires { In::kTakesFds; };
    routes_[name] = {access, kTakesFds, [prepare, handler](const protocol::Json& parameters) -> Serve {
                       In in;
                       if (const auto bad = protocol::read_json(parameters, in, protocol::Unknown::refused)) {
                         return refusal(*bad);
                       }
                       Checked<Prepared> prepared = prepare(std::move(in));
                       if (!prepared) return refusal(prepared.error());
                       return [&handler, ready = std::move(*prepared)](const RpcCallPtr& call) mutable {
                         handler(call, std::move(ready));
                       };
                     }};
  }

  static Serve refusal(const protocol::BadField& field);
  static Serve refusal(protocol::Fault fault);

  std::map<std::string, Route, std::less<>> routes_;
};

protocol::Fault invalid_parameter(const protocol::BadField& field);

}  // namespace bulkhead::server
