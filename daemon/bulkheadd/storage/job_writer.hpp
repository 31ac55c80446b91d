#pragma once

#include "bulkheadd/dispatch/inbox.hpp"
#include "bulkheadd/storage/async_store.hpp"
#include "core/lifecycle/effects.hpp"

namespace bulkhead::server {

// Carries out the lifecycle's effects on the store.
class JobWriter {
 public:
  // `flush_keeper` runs its task when the keeper is sure to get all that was sent so far.
  JobWriter(AsyncStore& store, Inbox& inbox, std::function<void(os::Task)> flush_keeper)
      : store_(store), inbox_(inbox), flush_keeper_(std::move(flush_keeper)) {}

  void carry_out(lifecycle::StoreEffect& effect);

 private:
  void write(lifecycle::Insert insert);
  void write(lifecycle::CommitStart commit);
  void write(lifecycle::Save save);
  void write(lifecycle::Record record);
  void write(lifecycle::Sync sync);

  AsyncStore& store_;
  Inbox& inbox_;
  std::function<void(os::Task)> flush_keeper_;
};

}  // namespace bulkhead::server
