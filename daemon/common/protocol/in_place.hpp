// Between the keeper and a client that forks its job itself. The two may be of different releases, so none of this
// changes.
//
// The client's child makes a pair of stream sockets, which shows the keeper who it is, and waits on one. The other
// reaches the keeper through the daemon, with a pidfd of the child. Each message follows its length.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

namespace bulkhead::in_place {

constexpr std::size_t kLongestMessage = 256;

// Without cgroups, a job's processes are known by this variable.
constexpr std::string_view kMarkPrefix = "BULKHEAD_TREE=";

// To the child, once it is in its cgroups. It comes with a sealed file of the arguments and then bulkhead's variables,
// each with a NUL.
struct Go {
  std::uint64_t arguments = 0;
  std::array<char, 64> mark{};  // A further variable, unless it is empty.
};

// To the keeper. A child whose exec has failed sends a spawner::Report instead.
struct News {
  enum class Kind : int {
    exited,       // With the status of wait(2).
    interrupted,  // By this signal, after that.
  };

  Kind kind = Kind::exited;
  int value = 0;
};

template <class Message>
std::string_view bytes_of(const Message& message) {
  return {reinterpret_cast<const char*>(&message), sizeof message};
}

template <class Message>
std::optional<Message> read_as(std::string_view bytes) {
  if (bytes.size() != sizeof(Message)) return std::nullopt;
  Message message;
  std::memcpy(&message, bytes.data(), sizeof message);
  return message;
}

}  // namespace bulkhead::in_place
