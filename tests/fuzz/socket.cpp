// A client's message, read as the parameters of every method. What is accepted must survive being written again.
#include "common/base/invariant.hpp"
#include "common/protocol/api.hpp"
#include "common/protocol/varlink.hpp"

using namespace bulkhead;

template <class Method>
void read_as(Method /*method*/, const protocol::Json& parameters) {
  typename Method::In in;
  if (const auto bad = protocol::read_json(parameters, in, protocol::Unknown::refused)) {
    INVARIANT(
        protocol::Reply::parse(protocol::fault_message({"io.bulkhead.Invalid", protocol::describe(*bad)})).has_value());
  } else {
    INVARIANT(protocol::Request::parse(protocol::request_message<Method>(in)).has_value());
  }
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  if (const auto request = protocol::Request::parse({data, size})) {
    std::apply([&](auto... methods) { (read_as(methods, request->parameters()), ...); }, api::Methods());
  }
  static_cast<void>(protocol::Reply::parse({data, size}));
  return 0;
}
