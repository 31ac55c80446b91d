#pragma once

#include <csignal>

namespace bulkhead::os {

// The signals by which a user asks a program to end.
constexpr bool ends_a_program(int signal) {
  return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM;
}

}  // namespace bulkhead::os
