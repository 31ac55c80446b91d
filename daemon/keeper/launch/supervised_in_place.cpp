// The supervisor's part in jobs that run in place.
#include <unistd.h>

#include <csignal>

#include "common/base/format.hpp"
#include "common/os/sealed_file.hpp"
#include "common/os/signal.hpp"
#include "keeper/launch/process_supervisor.hpp"

namespace bulkhead::keeper {
namespace {

Result<os::SharedFd> file_of_words(const isolation::SpawnSpec& spawn) {
  if (spawn.words) return spawn.words->file;
  return os::SharedFd(TRY(os::make_sealed_file({spawn.argv.joined, spawn.context.env.joined})));
}

}  // namespace

Result<> ProcessSupervisor::take_in(const Order& order, const isolation::Applicant& applicant, OnStart on_start,
                                    OnEnd on_end) {
  const os::SharedFd words = TRY(file_of_words(order.spawn));
  const std::shared_ptr<Tree> unborn = TRY(plan_tree(order, std::move(on_end)));
  const in_place::Go go{order.spawn.words ? order.spawn.words->arguments : order.spawn.argv.count()};
  const auto tag = unborn->slot.path() ? std::nullopt : std::optional(launcher_.tag().draw_for_a_job_in_place());
  const auto done = [this, unborn, applicant, words, go, tag, timeout = order.timeout,
                     on_start = std::move(on_start)](const Result<os::ProcessStatus>& moved) {
    if (!moved) {
      cgroup_cache_.give_back(*unborn->pool_cgroup, std::move(unborn->slot), false);
      return on_start(Failure(moved.error()));
    }
    in_place::Go marked = go;
    if (!unborn->slot.path()) {
      const std::string mark = text("{}{}.{}", in_place::kMarkPrefix, ::getpid(), unborn->slot.number());
      mark.copy(marked.mark.data(), marked.mark.size() - 1);
      unborn->slot.set_mark({mark, moved->started, tag});
    }
    unborn->leader = moved->pid;
    unborn->has_reported = true;
    Tree& tree = enrol(std::move(*unborn));
    host(tree, applicant.socket, applicant.pidfd, *moved);
    follow_pool_cgroup(tree);
    if (timeout) set_timeout(tree, *timeout, clock_now());
    tree.client_child->let_go(marked, words);
    on_start(tree.slot.number());
  };
  // The thread borrows the user's descriptors, which `done` keeps open and lets go of on the loop.
  const isolation::Applicant borrowed{os::SharedFd::borrowed(applicant.socket.get()),
                                      os::SharedFd::borrowed(applicant.pidfd.get()), applicant.user, applicant.client,
                                      tag};
  loop_.offload(
      moves_, order.pool,
      [borrowed, pool_cgroup = unborn->pool_cgroup, slot = unborn->slot] {
        return move_in(borrowed, *pool_cgroup, slot);
      },
      done);
  return {};
}

void ProcessSupervisor::host(Tree& tree, os::SharedFd socket, os::SharedFd pidfd, const os::ProcessStatus& process) {
  const auto on_news = [this, &tree](const in_place::News& news) {
    if (news.kind == in_place::News::Kind::exited && !tree.wait_status) tree.wait_status = news.value;
    if (news.kind == in_place::News::Kind::interrupted && os::ends_a_program(news.value)) {
      stop(tree.slot.number(), Ending::cancelled_by(news.value), false);
    }
    tree.inspection->set_after(0s);
  };
  ClientChild::Callbacks callbacks{
      .on_failed_exec =
          [&tree](const auto& report) { tree.launch_failure = isolation::explain_failure(report, tree.names); },
      .on_news = on_news,
      .on_hangup = [this, &tree] { stop(tree.slot.number(), Ending::hung_up(), false); },
      .on_death = [&tree] { tree.inspection->set_after(0s); },
  };
  tree.client_child =
      std::make_unique<ClientChild>(loop_, std::move(socket), std::move(pidfd), process, std::move(callbacks));
}

// The innermost, since a job's processes include those of a job that runs in place inside it.
std::optional<ProcessSupervisor::Handle> ProcessSupervisor::marked_tree_of(pid_t pid) const {
  std::optional<Handle> innermost;
  for (const auto& [handle, tree] : trees_) {
    if (tree.slot.is_marked() && handle > innermost && tree.slot.holds(tree.leader, pid)) innermost = handle;
  }
  return innermost;
}

}  // namespace bulkhead::keeper
