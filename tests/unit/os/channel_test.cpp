#include "common/os/channel.hpp"

#include <gtest/gtest.h>
#include <sys/socket.h>

namespace bulkhead::os {
namespace {

struct Pair {
  explicit Pair(Channel::Framing framing) {
    std::array<int, 2> fds{};
    ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds.data());
    sender.emplace(Fd(fds[0]), framing, 1'000'000);
    receiver.emplace(Fd(fds[1]), framing, 1'000'000);
  }

  Result<Channel::Message> receive() {
    while (true) {
      if (auto message = TRY(receiver->next())) return std::move(*message);
      TRY(sender->flush());
      receiver->fill();
    }
  }

  std::optional<Channel> sender;
  std::optional<Channel> receiver;
};

constexpr std::array kFramings{Channel::Framing::nul_terminated, Channel::Framing::length_prefixed};

// One read returns an earlier message together with the next one's descriptors.
TEST(Channel, DescriptorsStayWithTheirMessage) {
  const std::vector<std::pair<std::string, std::size_t>> sent{
      {"a", 0}, {"b", 2}, {"c", 0}, {std::string(500'000, 'd'), 1}, {"", 3}};
  for (const auto framing : kFramings) {
    Pair pair(framing);
    for (const auto& [body, fds] : sent) pair.sender->send(body, SharedFds(fds, SharedFd::borrowed(2)));
    for (const auto& [body, fds] : sent) {
      const auto message = pair.receive();
      EXPECT_EQ(message->body, body);
      EXPECT_EQ(message->fds.size(), fds);
    }
  }
}

TEST(Channel, RefusesALongMessageBeforeItHasAllArrived) {
  for (const auto framing : kFramings) {
    Pair pair(framing);
    pair.sender->send(std::string(5'000'000, 'x'));
    EXPECT_FALSE(pair.receive());
    EXPECT_LT(pair.receiver->unread(), 2'000'000);
  }
}

}  // namespace
}  // namespace bulkhead::os
