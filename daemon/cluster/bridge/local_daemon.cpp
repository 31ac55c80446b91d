#include "cluster/bridge/local_daemon.hpp"

#include <unistd.h>

namespace bulkhead::bridge {

Result<> LocalDaemon::connect() {
  if (connection_) return {};
  auto opened = client::Connection::open(socket_);
  if (!opened && opened.error().number != EACCES) return cluster::try_again(opened.error().message);
  connection_ = TRY(std::move(opened));
  return {};
}

Result<protocol::Reply> LocalDaemon::exchange(const std::string& request) {
  TRY(connect());
  connection_->channel().send(request);
  auto reply = connection_->receive(client::kPatienceForALook);
  if (reply && *reply) return std::move(**reply);
  connection_.reset();
  return cluster::try_again(reply ? "the daemon went away" : reply.error().message);
}

Result<std::vector<api::Job>> LocalDaemon::own_jobs(std::optional<std::string> key) {
  std::vector<api::Job> jobs;
  api::List::In request{.user = text("{}", ::geteuid()), .key = std::move(key)};
  do {
    api::List::Out page = TRY(call<api::List>(request));
    std::ranges::move(page.jobs, std::back_inserter(jobs));
    request.from = page.next;
  } while (request.from);
  return jobs;
}

}  // namespace bulkhead::bridge
