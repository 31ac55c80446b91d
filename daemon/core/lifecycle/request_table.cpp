#include "core/lifecycle/request_table.hpp"

namespace bulkhead::lifecycle {

void RequestTable::open(const Open& event) {
  Request& request = requests_[event.request];
  request.id = event.request;
  request.deadline = event.deadline;
  request.user = event.user;
  request.is_a_pipe = event.is_a_pipe;
  core_.jobs.list_request(request);
}

Request* RequestTable::find(RequestId id) {
  const auto found = requests_.find(id);
  return found == requests_.end() || found->second.is_closed ? nullptr : &found->second;
}

Request* RequestTable::find_unsealed(RequestId id) {
  Request* request = find(id);
  return request != nullptr && !request->is_sealed ? request : nullptr;
}

// One that is held for its parent's slot stays until it has that.
void RequestTable::close(Request& request) {
  request.is_closed = true;
  core_.jobs.unlist_request(request.id);
  if (!request.is_free) return give_up(request);
  requests_.erase(RequestId(request.id));
}

void RequestTable::call_off(Request& request, const Ending& ending) {
  if (request.called_off || request.is_closed) return;
  request.called_off = ending;
  core_.scheduler.call_off(request, ending, core_.now.instant);
  core_.to_request(request.id, CalledOff{ending.reason});
}

void RequestTable::give_up(Request& request) {
  static const Ending kWentAway = Ending::hung_up();
  request.untold = 0;
  request.fails_fast = false;
  core_.scheduler.abandon(request, kWentAway, core_.now.instant);
  release_if_due(request);
}

void RequestTable::refuse(Request& request, Refusal refusal) {
  request.refusal = std::move(refusal);
  core_.scheduler.call_off(request, Ending::cancelled("the rest of its request was refused"), core_.now.instant);
  give_up(request);
}

void RequestTable::set_free(Request& request) {
  request.is_free = true;
  if (!request.is_closed) return release_if_due(request);
  requests_.erase(RequestId(request.id));
}

void RequestTable::release_if_due(Request& request) {
  if (!request.is_free || request.untold > 0 || request.is_released || request.is_closed) return;
  request.is_released = true;
  core_.to_request(request.id, LastReply{std::move(request.refusal)});
}

}  // namespace bulkhead::lifecycle
