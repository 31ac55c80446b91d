#include "keeper/in_place/client_child.hpp"

#include <sys/socket.h>

#include <csignal>

namespace bulkhead::keeper {

ClientChild::ClientChild(event::Loop& loop, os::SharedFd socket, os::SharedFd pidfd, const os::ProcessStatus& process,
                         Callbacks callbacks)
    : pidfd_(std::move(pidfd)),
      session_(process.session),
      client_(process.parent),
      callbacks_(std::move(callbacks)),
      link_(loop,
            os::Channel(std::move(socket), os::Channel::Framing::length_prefixed, in_place::kLongestMessage,
                        {nullptr, 0}),
            {[this] { listen(); },
             [this] {
               listen();
               callbacks_.on_hangup();
             }}),
      death_watch_(std::make_unique<event::Watch>(loop, pidfd_.get(), EPOLLIN, [this](std::uint32_t) {
        death_watch_.reset();
        callbacks_.on_death();
      })) {}

void ClientChild::let_go(const in_place::Go& go, os::SharedFd words) {
  link_.send(in_place::bytes_of(go), {std::move(words)});
  link_.flush();
}

void ClientChild::wake_client() const {
  os::signal_process(client_, std::array{SIGCONT}, [this] {
    const auto client = os::status_of(client_);
    const auto child = client && client->state == 'T' ? os::pid_of(pidfd_.get()) : std::nullopt;
    // The child has not been reaped, so its parent is still the client.
    return child && os::status_of(*child).value_or(os::ProcessStatus()).parent == client_;
  });
}

void ClientChild::listen() {
  // A client has little to say. One that says more, passes descriptors or sends what is no message is hung up on.
  bool is_at_fault = link_.channel().unread() > 16 * in_place::kLongestMessage || link_.channel().holds_fds();
  while (!is_at_fault) {
    const auto message = link_.next();
    if (message && !*message) return;
    const std::string_view bytes = message ? std::string_view((*message)->body) : "";
    if (const auto news = in_place::read_as<in_place::News>(bytes)) {
      callbacks_.on_news(*news);
    } else if (auto report = in_place::read_as<spawner::Report>(bytes)) {
      report->stage = spawner::Stage::exec;
      report->interpreter.back() = '\0';
      callbacks_.on_failed_exec(*report);
    } else {
      is_at_fault = true;
    }
  }
  ::shutdown(link_.channel().fd(), SHUT_RDWR);
}

}  // namespace bulkhead::keeper
