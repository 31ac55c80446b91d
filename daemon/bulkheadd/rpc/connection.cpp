#include "bulkheadd/rpc/connection.hpp"

#include <sys/socket.h>

#include "common/base/units.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kAlwaysServed = 1024;
constexpr std::size_t kMostHeldReplies = 1000;
constexpr std::size_t kMostUntakenFds = 4 * os::kMostFdsInAMessage;
constexpr std::size_t kFdsKeptForConnections =
    8 * Caller::kFds;  // So that `status` still answers when jobs have taken the rest.

}  // namespace

Connection::Connection(const Services& services, os::Fd socket, Caller caller)
    : services_(services),
      caller_(std::make_shared<Caller>(std::move(caller))),
      account_(services.budget.account(caller_->identity.uid)),
      link_(services.loop,
            os::Channel(os::SharedFd(std::move(socket)), os::Channel::Framing::nul_terminated,
                        protocol::kLongestRequest, {account_.fds, kMostUntakenFds}),
            {[this] { advance(); }, [this] { hang_up(); }, [this] { outbox_.update_charge(); }}) {
  caller_->account = &account_;
  *account_.fds += Caller::kFds;
}

Connection::~Connection() { *account_.fds -= Caller::kFds; }

void Connection::welcome(User user) {
  caller_->user = std::move(user);
  suspended_ = false;
  advance();
}

void Connection::advance() {
  if (suspended_ || is_lent_) return link_.set_reading(false);
  if (const auto fault = check_budget()) return dismiss(*fault);
  if (!incoming_ && !take_message()) {
    link_.set_reading(!suspended_);
    if (link_.input_ended() && !suspended_ && call_ == nullptr) {
      outbox_.after_flush([weak = weak_from_this()](bool) {
        if (const auto self = weak.lock()) self->close();
      });
    }
    return;
  }

  if (!may_interject(incoming_->request) && (call_ != nullptr || outbox_.unsent() > 0)) {
    link_.set_reading(false);
    if (call_ == nullptr) advance_next_turn();
    return;
  }
  serve(*std::exchange(incoming_, std::nullopt));
  if (link_.channel().unread() > 0 || link_.input_ended()) return advance_next_turn();
  link_.set_reading(!suspended_);
}

void Connection::advance_next_turn() {
  if (suspended_) return;
  suspended_ = true;
  const auto resume = [weak = weak_from_this()] {
    const auto self = weak.lock();
    if (!self) return;
    self->suspended_ = false;
    self->advance();
  };
  if (call_ != nullptr) return services_.loop.post(resume);
  outbox_.after_flush([&loop = services_.loop, resume](bool) { loop.post(resume); });
}

// Whether `incoming_` is now set.
bool Connection::take_message() {
  auto next = link_.next();
  if (!next) dismiss(protocol::fault(protocol::error::kLimitExceeded, "{}", next.error().message));
  if (!next || !*next) return false;

  os::Channel::Message& message = **next;
  incoming_ = Incoming{{}, std::move(message.fds), message.fds_lost, message.body.size()};
  if (message.body.size() <= kMostBytesOnALoop) {
    incoming_->request = services_.router.parse(message.body);
    return true;
  }
  suspended_ = true;
  services_.loop.offload(
      services_.parser, [&router = services_.router, body = std::move(message.body)] { return router.parse(body); },
      [weak = weak_from_this()](Router::Parsed request) {
        const auto self = weak.lock();
        if (!self) return;
        self->incoming_->request = std::move(request);
        self->suspended_ = false;
        self->advance();
      });
  return false;
}

bool Connection::may_interject(const Router::Parsed& request) const {
  if (request.interjects()) return true;
  return request.has(Access::overtaking) && call_ != nullptr && held_replies_.size() < kMostHeldReplies;
}

void Connection::serve(Incoming incoming) {
  const bool interjects = may_interject(incoming.request);
  const bool fds_refused = !incoming.fds.empty() && !interjects &&
                           !services_.budget.has_fds(account_, caller_->privileged, kFdsKeptForConnections);
  const auto call =
      std::make_shared<RpcCall>(weak_from_this(), caller_, incoming.request.replies, std::move(incoming.fds));
  if (!interjects) {
    call_ = call.get();
    call_size_ = incoming.size;
  }
  if (incoming.fds_lost || fds_refused) {
    return dismiss(protocol::fault(protocol::error::kLimitExceeded,
                                   "the daemon has run out of file descriptors; try again later"));
  }
  Router::serve(incoming.request, call);
}

void Connection::end_call(const RpcCall* call) {
  if (call != call_) return;
  call_ = nullptr;
  call_size_ = 0;
  for (std::string& reply : held_replies_) outbox_.send(std::move(reply));
  held_replies_.clear();
  update_charge();
  services_.loop.discard(std::exchange(on_hangup_, nullptr));  // It may own the one who replies.
  if (incoming_ || link_.input_ended()) advance_next_turn();
}

void Connection::update_charge() {
  charge_.set(link_.channel().unread() + call_size_ + (incoming_ ? incoming_->size : 0));
}

// Small requests are always served, so that a user can still see and cancel what holds the memory.
std::optional<protocol::Fault> Connection::check_budget() {
  const os::Channel& channel = link_.channel();
  update_charge();
  if (channel.unread() > kAlwaysServed && account_.is_overdrawn()) {
    return protocol::Fault{protocol::error::kLimitExceeded, Budget::describe_limit()};
  }
  if (channel.holds_fds() && !services_.budget.has_fds(account_, caller_->privileged, 0)) {
    return protocol::fault(protocol::error::kLimitExceeded,
                           "the daemon has run out of file descriptors; try again later");
  }
  return std::nullopt;
}

// After this the stream cannot be trusted to be at the start of a message.
void Connection::dismiss(const protocol::Fault& fault) {
  suspended_ = true;
  outbox_.send(protocol::fault_message(fault));
  link_.flush();
  services_.loop.later([self = shared_from_this()] { self->close(); });
}

os::SharedFd Connection::lend() {
  is_lent_ = true;
  link_.set_reading(false);
  return link_.channel().socket();
}

void Connection::take_back() {
  is_lent_ = false;
  advance_next_turn();
}

event::Pump& Connection::pump() {
  return services_.pumps.try_emplace(caller_->identity.uid, services_.loop).first->second;
}

void Connection::cut_off(bool was_too_slow) {
  if (was_too_slow && services_.unheard_errors.admit()) {
    sd::log(sd::Level::warning,
            text("closing a connection of user {} (pid {}), which has held up a payload for {}", caller_->user.name,
                 caller_->process.original_pid(), format_duration(event::Pump::kLongestStall)));
  }
  services_.loop.later([self = shared_from_this()] { self->close(); });
}

void Connection::log_unheard(const protocol::Fault& fault) const {
  if (!services_.unheard_errors.admit()) return;
  // The message may quote the request, and others read the log.
  sd::log(sd::Level::warning, text("a oneway request of user {} was refused with {}{}", caller_->user.name, fault.name,
                                   fault.reason ? text(": {}", name_of(*fault.reason)) : ""));
}

void Connection::on_hangup(os::Task task) {
  on_hangup_ = std::move(task);
  if (has_hung_up_) services_.loop.later([self = shared_from_this()] { self->abandon_call(); });
}

void Connection::on_close(std::uint64_t key, os::Task task) {
  if (task) {
    on_close_[key] = std::move(task);
    end_with_caller();
  } else {
    on_close_.erase(key);
  }
}

// A child that has inherited the connection must not keep the leases of a holder that has died. After a shutdown, what
// the holder sent is still served.
void Connection::end_with_caller() {
  if (exit_watch_ || !caller_->process.pidfd()) return;
  exit_watch_ =
      std::make_unique<event::Watch>(services_.loop, caller_->process.pidfd().get(), EPOLLIN, [this](std::uint32_t) {
        ::shutdown(link_.channel().fd(), SHUT_RDWR);
        exit_watch_.reset();
      });
}

void Connection::hang_up() {
  const auto self = shared_from_this();
  has_hung_up_ = true;
  // The rest of a payload must never be taken for requests.
  if (is_lent_ || (!incoming_ && link_.channel().unread() == 0)) return close();
  abandon_call();
  advance_next_turn();
}

void Connection::abandon_call() {
  if (!on_hangup_) return;
  const os::Task on_hangup = std::exchange(on_hangup_, nullptr);
  end_call(call_);
  on_hangup();
}

void Connection::close() {
  const os::Task on_hangup = std::exchange(on_hangup_, nullptr);
  const auto on_close = std::exchange(on_close_, {});
  suspended_ = true;
  services_.forget(this);
  if (on_hangup) on_hangup();
  for (const auto& [key, task] : on_close) task();
}

}  // namespace bulkhead::server
