#pragma once

#include <span>

#include "cluster/jetstream/nats.hpp"
#include "common/model/config.hpp"
#include "common/os/accounts.hpp"

namespace bulkhead::bridge {

struct Settings {
  cluster::Access access;
  bool is_insecure = false;
  os::Account user;
  std::optional<std::string> socket;
  std::string host;
  std::string daemon;  // The same for all bridges of one machine, socket and user. It is set once that is found.
  Duration host_timeout{};
  std::vector<std::string> pools;
  std::optional<std::int64_t> queue_bound;
  MetricsSpec metrics;
  std::uint64_t open_files = 0;  // The limit that the bridge was started with, and its jobs get.
};

// Reads the credentials too. Nothing if the words only asked for a text, which has been printed.
Result<std::optional<Settings>> read_settings(std::span<char*> words);

// Gives up root for the jobs' user, who can then look neither into this process nor at the credentials.
Result<> become_user(const os::Account& user);

}  // namespace bulkhead::bridge
