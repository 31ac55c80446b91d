#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <future>

#include "common/os/closer.hpp"
#include "common/os/file.hpp"
#include "common/os/sealed_file.hpp"
#include "common/os/socket.hpp"

namespace bulkhead::os {
namespace {

TEST(Background, LanesTakeTurns) {
  Background thread("test");
  std::promise<void> all_posted;
  std::string done;
  thread.post([&] { all_posted.get_future().wait(); });
  for (const char task : {'1', '2', '3'}) thread.post("long", [&done, task] { done += task; });
  thread.post("short", [&] { done += 'x'; });
  all_posted.set_value();
  thread.wait();
  EXPECT_EQ(done, "1x23");
}

// Its close blocks for as long as the listener lives.
Fd lingering_socket(const sockaddr_in& listener) {
  Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int small = 4096;
  const linger for_an_hour{1, 3600};
  ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDBUF, &small, sizeof small);
  ::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &for_an_hour, sizeof for_an_hour);
  EXPECT_EQ(::connect(socket.get(), reinterpret_cast<const sockaddr*>(&listener), sizeof listener), 0);
  const std::string bytes(65536, 'x');
  while (::send(socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT) > 0) {
  }
  return socket;
}

TEST(Closer, promise_2_SocketsThatLingerDelayNoOtherClose) {
  const Fd listener(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  const int small = 4096;
  ::setsockopt(listener.get(), SOL_SOCKET, SO_RCVBUF, &small, sizeof small);
  ASSERT_EQ(::bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), size), 0);
  ASSERT_EQ(::listen(listener.get(), 1000), 0);
  ::getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size);
  for (int count = 0; count < 200; ++count) close_without_blocking(lingering_socket(address));

  auto [reader, writer] = *make_packet_pair();
  close_without_blocking(std::move(writer));
  EXPECT_EQ(*read_all(reader.get(), 1), "");
}

TEST(SealedFile, OutlivesItsDescriptorAndCannotChange) {
  Fd file = *make_sealed_file({"one ", "two"});
  const Payload bytes = *map_sealed_file(file.get());
  EXPECT_FALSE(write_all(file.get(), "x"));
  file.reset();
  EXPECT_EQ(bytes.view(), "one two");
  EXPECT_FALSE(map_sealed_file(memory_file("open")->get()));
}

}  // namespace
}  // namespace bulkhead::os
