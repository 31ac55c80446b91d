#include "bulkheadd/keeper_link/keeper_outbox.hpp"

#include "common/os/sealed_file.hpp"

namespace bulkhead::server {
namespace {

bool is_large(const keeper::Launch& launch) {
  return launch.argv.joined.size() + launch.context.env.joined.size() + launch.input.size() > kMostBytesOnALoop;
}

std::optional<JobId> job_of(const keeper::KeeperRequest& request) {
  if (const auto* launch = std::get_if<keeper::Launch>(&request)) return launch->id;
  if (const auto* signal = std::get_if<keeper::Signal>(&request)) return signal->id;
  if (const auto* stop = std::get_if<keeper::Stop>(&request)) return stop->id;
  if (const auto* recall = std::get_if<keeper::Recall>(&request)) return recall->id;
  return std::nullopt;
}

}  // namespace

void KeeperOutbox::open(event::Link& link) {
  link_ = &link;
  last_request_ = 0;
}

void KeeperOutbox::close() {
  link_ = nullptr;
  unconfirmed_launches_.clear();
  acknowledged_.clear();
  packing_.clear();
  behind_packing_.clear();
  after_packing_.clear();
  for (auto& [ticket, task] : after_flush_) loop_.later(std::move(task));
  after_flush_.clear();
}

void KeeperOutbox::send(keeper::KeeperRequest request, os::SharedFds fds) {
  if (link_ == nullptr) return;
  if (job_of(request)) return dispatch({++last_ticket_, std::move(request), std::move(fds)});
  after_packing([this, request = std::move(request)] {
    send_acknowledgements();
    ask(request);
  });
}

keeper::RequestId KeeperOutbox::ask(const keeper::KeeperRequest& question) {
  return link_ == nullptr ? 0 : transmit(keeper::encode_request(question), {});
}

void KeeperOutbox::dispatch(Parcel parcel) {
  const std::optional<JobId> job = job_of(parcel.request);
  const auto waiting = job ? behind_packing_.find(*job) : behind_packing_.end();
  if (waiting != behind_packing_.end()) return waiting->second.push_back(std::move(parcel));

  auto* launch = std::get_if<keeper::Launch>(&parcel.request);
  const std::optional<JobId> launched = launch != nullptr ? job : std::nullopt;
  if (launch != nullptr) {
    send_acknowledgements();                      // One that came after this launch would drop its result.
    launch->context.may_gain_privileges = false;  // The keeper goes by `setuid`, and that of 0.2.0 would refuse this.
    if (is_large(*launch)) return start_packing(std::move(parcel));
  }
  transmit(keeper::encode_request(parcel.request), std::move(parcel.fds), launched);
}

void KeeperOutbox::start_packing(Parcel parcel) {
  auto& launch = std::get<keeper::Launch>(parcel.request);
  const std::string pool = launch.cgroup;
  packing_[parcel.ticket] = std::move(parcel.fds);
  behind_packing_.try_emplace(launch.id);
  thread_.post(pool, [this, ticket = parcel.ticket, launch = std::move(launch)]() mutable {
    const JobId job = launch.id;
    loop_.post([this, job, ticket, packed = std::make_shared<Packed>(pack(std::move(launch)))] {
      on_packed(job, ticket, std::move(*packed));
    });
  });
}

// A part for which no file can be made stays in the message.
KeeperOutbox::Packed KeeperOutbox::pack(keeper::Launch launch) {
  Packed packed;
  const auto enclose = [&](std::initializer_list<std::string_view> parts) {
    auto file = os::make_sealed_file(parts);
    if (file) packed.files.push_back(os::SharedFd::foreign(std::move(*file), nullptr));
    return file.has_value();
  };
  if (!launch.enclosures) launch.enclosures.emplace();
  if (!launch.input.empty()) {
    launch.enclosures->input = enclose({launch.input.view()});
    if (launch.enclosures->input) launch.input = {};
  }
  Words& env = launch.context.env;
  if (enclose({launch.argv.joined, env.joined})) {
    launch.enclosures->words = {launch.argv.count(), env.count()};
    launch.argv = Words();
    env = Words();
  }
  packed.message = keeper::encode_request(std::move(launch));
  return packed;
}

void KeeperOutbox::on_packed(JobId job, Ticket ticket, Packed packed) {
  auto passed = packing_.extract(ticket);
  if (passed.empty()) return;  // It was meant for a link that is gone.
  os::SharedFds& fds = passed.mapped();
  fds.insert(fds.end(), packed.files.begin(), packed.files.end());
  transmit(std::move(packed.message), std::move(fds), job);

  auto waiting = behind_packing_.extract(job);
  for (Parcel& parcel : waiting.mapped()) dispatch(std::move(parcel));
  while (!after_packing_.empty() && (packing_.empty() || after_packing_.front().first < packing_.begin()->first)) {
    const os::Task task = std::move(after_packing_.front().second);
    after_packing_.pop_front();
    task();
  }
}

void KeeperOutbox::after_packing(os::Task task) {
  if (packing_.empty()) return task();
  after_packing_.emplace_back(last_ticket_, std::move(task));
}

keeper::RequestId KeeperOutbox::transmit(std::string message, os::SharedFds fds, std::optional<JobId> launched) {
  const keeper::RequestId id = ++last_request_;
  keeper::add_request_id(message, id);
  if (launched) unconfirmed_launches_.emplace_back(id, *launched);
  if (message.size() > kMostBytesOnALoop) {
    link_->send_large(std::move(message), std::move(fds));
  } else {
    link_->send(message, std::move(fds));
  }
  return id;
}

void KeeperOutbox::acknowledge(JobId id) {
  if (link_ == nullptr) return;
  const auto waiting = behind_packing_.find(id);
  if (waiting != behind_packing_.end()) return waiting->second.push_back({++last_ticket_, keeper::Acknowledge{{id}}});
  if (acknowledged_.empty()) loop_.later([this] { send_acknowledgements(); });
  acknowledged_.push_back(id);
}

void KeeperOutbox::send_acknowledgements() {
  if (!acknowledged_.empty()) ask(keeper::Acknowledge{std::exchange(acknowledged_, {})});
}

void KeeperOutbox::after_flush(os::Task task) {
  if (link_ == nullptr) return task();
  const Ticket ticket = ++last_ticket_;
  after_flush_[ticket] = std::move(task);
  after_packing([this, ticket] {
    send_acknowledgements();
    link_->after_flush([this, ticket] {
      const auto flushed = after_flush_.extract(ticket);
      if (!flushed.empty()) flushed.mapped()();
    });
  });
}

std::optional<JobId> KeeperOutbox::launch_of(keeper::RequestId request) const {
  for (const auto& [id, job] : unconfirmed_launches_) {
    if (id == request) return job;
  }
  return std::nullopt;
}

void KeeperOutbox::confirm(keeper::RequestId heard) {
  while (!unconfirmed_launches_.empty() && unconfirmed_launches_.front().first <= heard) {
    unconfirmed_launches_.pop_front();
  }
}

}  // namespace bulkhead::server
