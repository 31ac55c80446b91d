#include "cluster/jetstream/register.hpp"

#include "cluster/jetstream/states.hpp"

namespace bulkhead::cluster {

Result<std::optional<Version>> Register::read() const {
  const std::optional<Stored> last = TRY(stream_.last(subject_));
  if (!last) return std::nullopt;
  const State latest = TRY(decode<State>(last->body));
  // A stream that has lost its end uses those sequences again, so one that a state names may lie ahead of it.
  const auto if_passed = [&](Sequence sequence) { return sequence < last->sequence ? sequence : 0; };
  const Sequence floor = kind_ == Of::job ? latest.drawn_at.value_or(latest.job.id) : 0;
  Sequence seen = std::max(if_passed(latest.follows), if_passed(floor));
  Version current;
  while (seen < last->sequence) {
    const std::optional<Stored> next = TRY(stream_.next(subject_, seen + 1));
    if (!next) return try_again("JetStream has changed its leader");
    seen = next->sequence;
    current.consider({seen, TRY(decode<State>(next->body))});
  }
  return current;
}

Result<Version> Register::update(Version known, const Change& change) const {
  for (Sequence written = 0, followed = 0;;) {
    std::optional<Version> stored = TRY(read());
    const Sequence current = stored ? stored->sequence : 0;
    if (written != 0 && current == written) return std::move(*stored);
    if (written != 0 && current <= followed) return try_again("JetStream does not show what it has just stored");
    const bool is_behind = !stored || (current < known.sequence && could_lead_to(stored->state, known.state));
    if (!is_behind) known = std::move(*stored);
    State next = known.state;
    if (!change(next)) return known;
    next.follows = followed = current;
    written = TRY(write(std::move(next)));
  }
}

Result<Sequence> Register::write(State state) const {
  while (true) {
    Result<Sequence> written = stream_.append(subject_, encode(state));
    if (written || written.error().number != EMSGSIZE || !abridge(state)) return written;
  }
}

}  // namespace bulkhead::cluster
