#pragma once

#include "core/lifecycle/events.hpp"

namespace bulkhead::server {

// Where the parts of the daemon put what has happened. The jobs and pools show it at once. Its effects are carried out
// when the present callback has returned, so telling never calls back.
class Inbox {
 public:
  Inbox() = default;
  Inbox(const Inbox&) = delete;
  Inbox& operator=(const Inbox&) = delete;
  virtual ~Inbox() = default;

  virtual void tell(lifecycle::Event event) = 0;
};

}  // namespace bulkhead::server
