// The story of a world, for when a single one is run.
#pragma once

#include <cxxabi.h>

#include <cstdio>
#include <cstring>
#include <variant>

#include "common/base/format.hpp"
#include "core/lifecycle/effects.hpp"

namespace bulkhead::simulation {

inline bool is_tracing = false;

template <class... Args>
void trace(Pattern<Args...> pattern, const Args&... arguments) {
  if (is_tracing) std::puts(text(pattern, arguments...).c_str());
}

// An event or an effect, with the job and the request that it is about.
template <class Message>
std::string summarise(const Message& message) {
  if constexpr (requires { message.valueless_by_exception(); }) {
    return std::visit([](const auto& one) { return summarise(one); }, message);
  } else if constexpr (requires { *message; }) {
    return summarise(*message);
  } else if constexpr (requires { message.what; }) {
    return text("{} request {}", summarise(message.what), message.request);
  } else {
    const std::unique_ptr<char, decltype(&::free)> name(abi::__cxa_demangle(typeid(Message).name(), {}, {}, {}),
                                                        ::free);
    std::string line = std::strrchr(name.get(), ':') + 1;
    if constexpr (requires { JobId{message.job}; }) line += text(" job {}", message.job);
    if constexpr (requires { message.job.record; }) line += text(" job {}", message.job.record.id);
    if constexpr (requires { message.job->record; })
      line += text(" job {} work {}", message.job->id(), message.job->record.command);
    if constexpr (requires { *message.report; }) {
      line += text(" job {} {}", message.report->record.id, describe(message.report->result.ending));
    }
    if constexpr (requires { message.record.command; }) line += text(" work {}", message.record.command);
    if constexpr (requires { message.request; }) line += text(" request {}", message.request);
    if constexpr (requires { message.succeeded; }) line += message.succeeded ? "" : " failed";
    return line;
  }
}

}  // namespace bulkhead::simulation
