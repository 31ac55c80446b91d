#pragma once

#include <map>
#include <string>

#include "model/process.hpp"
#include "systemd/loop.hpp"

namespace bulkhead::server {

struct User {
  std::string name;  // The number, for a uid without one.
  std::string home = "/";
};

// Blocks for as long as the user database takes, which may be on the network.
User find_user(Uid uid);

// What a job gets whose caller names no environment.
Words minimal_environment(const User& user);

// Looks each user up once, off the loop.
class Users {
 public:
  explicit Users(sd::Loop& loop);

  // The daemon's own. The first call blocks.
  static const User& owner();

  void look_up(Uid uid, std::function<void(const User&)> done);

 private:
  sd::Loop& loop_;
  std::map<Uid, User> known_;
  os::Background thread_{"users"};
};

}  // namespace bulkhead::server
