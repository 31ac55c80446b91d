#include "cluster/register.hpp"

namespace bulkhead::cluster {

Result<std::optional<Version>> Register::read() const {
  const std::optional<Stored> last = TRY(stream_.last(subject_));
  if (!last) return std::nullopt;
  Version current;
  for (Sequence seen = std::max(TRY(decode<State>(last->body)).follows, floor_); seen < last->sequence;) {
    const std::optional<Stored> next = TRY(stream_.next(subject_, seen + 1));
    if (!next) return try_again("JetStream has changed its leader");
    seen = next->sequence;
    current.consider({seen, TRY(decode<State>(next->body))});
  }
  return current;
}

Result<Version> Register::update(Version known, const Change& change) const {
  for (Sequence written = 0;;) {
    std::optional<Version> current = TRY(read());
    if (current && current->sequence > known.sequence) {
      known = std::move(*current);
    } else if (written != 0) {
      return try_again("JetStream does not show what it has just stored");
    }
    if (written != 0 && known.sequence == written) return known;
    State next = known.state;
    if (!change(next)) return known;
    next.follows = known.sequence;
    written = TRY(stream_.append(subject_, encode(next)));
  }
}

}  // namespace bulkhead::cluster
