#pragma once

// The keeper's end of bulkhead-spawner, which makes its children. spawner/plan.hpp describes the two.

#include <vector>

#include "base/result.hpp"
#include "keeper/spawner/plan.hpp"
#include "os/fd.hpp"

namespace bulkhead::isolation {

class Spawner {
 public:
  // The calling process must block every signal and ignore none.
  static Result<Spawner> create();
  Spawner(Spawner&&) = default;
  Spawner& operator=(Spawner&&) = delete;
  ~Spawner() { stop(); }

  // Makes a child in `cgroup`, or with -1 in ours, which reads its plan from `socket`. It never waits for the child,
  // which may be slow to get a CPU in its pool.
  Result<pid_t> fork(int socket, int cgroup);
  // What children have reported since the last call.
  [[nodiscard]] std::vector<spawner::Report> reports() const;
  // Whether a child that has been reaped was the spawner.
  [[nodiscard]] bool was(pid_t pid) const { return requests_ && pid == pid_; }
  // The next fork starts another, which has the cgroup and the CPUs that we have by then.
  void stop();

 private:
  Spawner() = default;
  Result<> start();

  os::Fd program_;
  os::Pipe reports_;
  os::Fd requests_;

  pid_t pid_ = 0;
};

}  // namespace bulkhead::isolation
