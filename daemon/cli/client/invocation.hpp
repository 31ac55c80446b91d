// What a command is given, and how it prints.
#pragma once

#include "cli/client/connection.hpp"
#include "common/base/options.hpp"

namespace bulkhead::client {

struct Invocation {
  std::string_view command;
  Arguments arguments;
  std::optional<std::string> socket;
  std::optional<std::string> nats = {};  // The URL of the cluster that the command is for.
  std::optional<std::string> creds = {};
  std::function<Result<Connection>()> connect_to_cluster = {};

  [[nodiscard]] Result<Connection> connect() const;
  // Tells a daemon which pipes the command holds up while it waits for jobs. `connect` does it for the first daemon.
  void join_pipeline(Connection& connection) const;
  [[nodiscard]] bool wants_json() const { return arguments.has("json"); }

  // The values of options, where they are given.
  [[nodiscard]] Result<std::optional<Duration>> duration(std::string_view option) const;
  [[nodiscard]] Result<std::optional<Duration>> limit(std::string_view option) const;  // A duration above zero.
  [[nodiscard]] Result<std::optional<std::int64_t>> integer(std::string_view option, std::int64_t least,
                                                            std::int64_t most) const;

  template <class T>
  [[nodiscard]] Result<std::optional<T>> number(std::string_view option, T least, T most) const {
    const auto value = TRY(integer(option, least, most));
    return value ? std::optional(static_cast<T>(*value)) : std::nullopt;
  }

  [[nodiscard]] Result<std::vector<JobId>> job_ids() const;

  // The one that is named, or else the latest that the caller has submitted.
  [[nodiscard]] Result<JobId> job_or_latest(Connection& connection) const;
};

Result<JobId> parse_job_id(std::string_view word);

// To stdout.
Result<> print(std::string_view output);

template <class T>
Result<> print_json(const T& value) {
  return print(protocol::to_json(value) + '\n');
}

// One line on stderr, after the program's name.
void complain(std::string_view message);

// Says why, where bulkhead decided the job's status, and what it ended.
void explain_status(const api::Job& job);

}  // namespace bulkhead::client
