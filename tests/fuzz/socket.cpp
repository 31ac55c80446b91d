// A client's message, read as the parameters of every method. What is accepted must survive being written again.
#include "base/invariant.hpp"
#include "wire/api.hpp"
#include "wire/varlink.hpp"

using namespace bulkhead;

template <class Method>
void read_as(Method /*method*/, const wire::Json& parameters) {
  typename Method::In in;
  if (const auto bad = wire::read_json(parameters, in, wire::Unknown::refused)) {
    INVARIANT(wire::Reply::parse(wire::fault_message({"io.bulkhead.Invalid", wire::describe(*bad)})).has_value());
  } else {
    INVARIANT(wire::Request::parse(wire::request_message<Method>(in)).has_value());
  }
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  if (const auto request = wire::Request::parse({data, size})) {
    std::apply([&](auto... methods) { (read_as(methods, request->parameters()), ...); }, api::Methods());
  }
  static_cast<void>(wire::Reply::parse({data, size}));
  return 0;
}
