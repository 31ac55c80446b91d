#include "keeper/launch/guest.hpp"

#include <fcntl.h>
#include <sys/socket.h>

namespace bulkhead::keeper {

Guest::Guest(event::Loop& loop, os::SharedFd socket, os::SharedFd pidfd, pid_t session, Callbacks callbacks)
    : socket_(std::move(socket)),
      pidfd_(std::move(pidfd)),
      session_(session),
      callbacks_(std::move(callbacks)),
      link_(loop,
            os::Channel(os::Fd(::fcntl(socket_.get(), F_DUPFD_CLOEXEC, 0)), os::Channel::Framing::length_prefixed,
                        in_place::kLongestMessage),
            {[this] { listen(); },
             [this] {
               listen();
               callbacks_.on_hangup();
             }}),
      death_watch_(std::make_unique<event::Watch>(loop, pidfd_.get(), EPOLLIN, [this](std::uint32_t) {
        death_watch_.reset();
        callbacks_.on_death();
      })) {}

void Guest::let_go(const in_place::Go& go, os::SharedFd words) {
  link_.send(in_place::bytes_of(go), {std::move(words)});
  link_.flush();
}

void Guest::listen() {
  // A client has little to say. One that says more, or what is no message, is hung up on.
  bool is_at_fault = link_.channel().unread() > 16 * in_place::kLongestMessage;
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
  ::shutdown(socket_.get(), SHUT_RDWR);
}

}  // namespace bulkhead::keeper
