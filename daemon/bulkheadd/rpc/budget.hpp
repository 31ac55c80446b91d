#pragma once

#include <map>

#include "common/base/units.hpp"
#include "common/model/process.hpp"
#include "common/os/fd.hpp"

namespace bulkhead::server {

// Shares the daemon's descriptors and memory among users, so that none can lock the others out.
class Budget {
 public:
  static constexpr std::size_t kBytesForEachUser = std::size_t{256} << 20U;

  struct Account {
    os::FdMeter fds = std::make_shared<std::size_t>(0);  // Connections, and the descriptors passed over them.
    std::size_t bytes = 0;  // Of requests in progress, their items and output, and replies not yet read.

    [[nodiscard]] bool is_overdrawn() const { return bytes > kBytesForEachUser; }
  };

  // Memory that one object holds for a user, for as long as it exists.
  class Charge {
   public:
    explicit Charge(Account& account) : account_(account) {}
    Charge(const Charge&) = delete;
    Charge& operator=(const Charge&) = delete;
    ~Charge() { set(0); }

    void add(std::size_t bytes) { set(bytes_ + bytes); }
    void subtract(std::size_t bytes) { set(bytes_ - bytes); }
    void set(std::size_t bytes) {
      account_.bytes += bytes - bytes_;
      bytes_ = bytes;
    }

   private:
    Account& account_;
    std::size_t bytes_ = 0;
  };

  static std::string describe_limit() {
    return "one user's open requests and unread replies may take at most " + format_size(kBytesForEachUser);
  }

  // An eighth of the descriptors, within reason, is kept for the daemon's own use.
  explicit Budget(std::size_t fd_limit)
      : fds_(fd_limit - std::min(fd_limit, std::clamp<std::size_t>(fd_limit / 8, 32, 4096))) {}

  Account& account(Uid user) { return accounts_[user]; }

  // Whether the user is within bounds while `spare` more descriptors are free. An ordinary user may hold no more than
  // remain, so each who takes all they can leaves half to the next.
  [[nodiscard]] bool has_fds(const Account& account, bool privileged, std::size_t spare) const {
    return used() + spare + (privileged ? 0 : *account.fds) <= fds_;
  }

  [[nodiscard]] bool fds_are_scarce() const { return used() > fds_ / 4; }

 private:
  [[nodiscard]] std::size_t used() const {
    std::size_t sum = 0;
    for (const auto& [user, account] : accounts_) sum += *account.fds;
    return sum;
  }

  std::size_t fds_;
  std::map<Uid, Account> accounts_;
};

}  // namespace bulkhead::server
