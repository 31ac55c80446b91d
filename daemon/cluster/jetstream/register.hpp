// A state that many may change, one after another, on one subject of a stream.
//
// JetStream's own test of a subject's last sequence is made before a message is replicated, and in nats-server 2.9 two
// writers can both pass it. Only the order of a stream is sure. So each state names the one that it follows, and of
// those that follow the same, the first in the stream counts. A writer reads back to learn whether that is its own.
#pragma once

#include "cluster/jetstream/schema.hpp"
#include "cluster/jetstream/stream.hpp"

namespace bulkhead::cluster {

struct Version {
  Sequence sequence = 0;  // 0 for a state that is not stored.
  State state;

  // For a message that comes later in the stream. Nobody follows a state before they know that it counts.
  void consider(Version later) {
    if (sequence == 0 || later.state.follows > state.follows) *this = std::move(later);
  }
};

// The stream keeps this many messages of a subject. The one that counts must outlast all that have lost against it.
constexpr int kKeptVersions = 64;

class Register {
 public:
  // Returns whether it has changed the state. It may be called again, with a state that has that change already.
  using Change = std::function<bool(State&)>;

  // The states of one job come after the draw of its id, which saves a search of all that is older. Those of a key
  // belong to many jobs.
  enum class Of { job, key };

  Register(Stream stream, std::string subject, Of kind)
      : stream_(std::move(stream)), subject_(std::move(subject)), kind_(kind) {}

  // A leader that has just been elected or deposed may answer with an earlier state.
  Result<std::optional<Version>> read() const;

  // Only a change that is known to count is returned. It starts from `known` if the stream shows nothing, or a state
  // that has led to `known`. So a writer restores what a full history has dropped, or a server has lost in a power cut.
  Result<Version> update(Version known, const Change& change) const;

 private:
  Result<Sequence> write(State state) const;

  Stream stream_;
  std::string subject_;
  Of kind_;
};

}  // namespace bulkhead::cluster
