#pragma once

#include <map>
#include <string>

#include "common/event/loop.hpp"
#include "common/model/process.hpp"

namespace bulkhead::server {

struct User {
  std::string name;  // The number, for a uid without one.
  std::string home = "/";
  bool has_account = false;
  std::optional<std::string> lookup_error;  // Then nothing is known but the number.
};

// Blocks for as long as the user database takes, which may be on the network.
User find_user(Uid uid);

// What a job gets whose caller names no environment.
Words minimal_environment(const User& user);

// Looks users up off the loop. It remembers only accounts, since a database that is out of reach may report an absence.
class Users {
 public:
  explicit Users(event::Loop& loop) : loop_(loop) {}

  // It may answer before it returns, with an entry that is being renewed meanwhile.
  void look_up(Uid uid, std::function<void(const User&)> done);

 private:
  struct Entry {
    User user;
    Instant stale_from;
  };

  void ask(Uid uid, std::function<void(const User&)> done);

  event::Loop& loop_;
  std::map<Uid, Entry> known_;
  os::Background thread_{"users"};
};

}  // namespace bulkhead::server
