#include "keeper/cgroups/roots.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "common/base/text.hpp"
#include "common/os/file.hpp"
#include "keeper/cgroups/cgroup.hpp"
#include "keeper/cgroups/knobs.hpp"

namespace bulkhead::isolation {
namespace {

constexpr const char* kKeeperLeaf = "keeper";
constexpr const char* kIdleSuffix = "-idle";

Granted<> check_writable(const Cgroup& own) {
  if (::access(own.path().c_str(), W_OK) == 0) return {};
  const std::string cause = describe_errno(errno);
  return deny(text("cannot write to {}: {}", own.path(), cause),
              ::geteuid() == 0 ? "give this container a writable cgroup file system"
                               : "run bulkheadd as root, or as a systemd user service on cgroup v2");
}

Granted<> enable(const Cgroup& parent, Controller controller) {
  const std::string path = parent.file("cgroup.subtree_control");
  if (lists_controller(path, controller)) return {};
  auto enabled = os::write_file(path, text("+{}", name_of(controller)));
  if (enabled) return {};
  if (enabled.error().number != EBUSY) return Failure(enabled.error());
  return deny(text("other processes share {}, so it cannot hand on controllers", parent.path()),
              "start bulkheadd in a cgroup of its own");
}

}  // namespace

Roots::Roots(Host host, std::string name, std::vector<int> residents)
    : host_(std::move(host)), name_(std::move(name)), residents_(std::move(residents)) {
  // An earlier keeper has moved our parent, or ourselves before an exec.
  const std::string leaf = text("/{}/{}", name_, kKeeperLeaf);
  if (host_.unified && host_.unified->name.ends_with(leaf)) {
    host_.unified->name.resize(host_.unified->name.size() - leaf.size());
  }
}

std::optional<Cgroup> Roots::unified_root() const {
  return host_.unified ? std::optional(host_.unified->child(name_)) : std::nullopt;
}

void Roots::claim(const Cgroup& root) {
  if (std::ranges::count(paths_, root.path()) > 0) return;
  clear(root.path());
  paths_.push_back(root.path());
}

Granted<Cgroup> Roots::tracking() {
  if (!host_.unified) return deny("no cgroup v2 hierarchy is mounted", "boot with systemd.unified_cgroup_hierarchy=1");
  TRY_GRANTED(check_writable(*host_.unified));
  Cgroup root = host_.unified->child(name_);
  TRY(os::make_folders(root.path(), 0755));
  claim(root);
  if (!os::exists(root.file("cgroup.kill"))) return deny("this kernel has no cgroup.kill", "use Linux 5.14 or newer");
  return root;
}

Granted<Cgroup> Roots::with(Controller controller) {
  const auto& legacy = host_.legacy[controller];
  Cgroup root = TRY_GRANTED(legacy ? with_legacy(controller, name_) : with_unified(controller));
  in_use_[controller] = true;
  return root;
}

Granted<Cgroup> Roots::legacy_idle_root() {
  Cgroup root = TRY_GRANTED(with_legacy(Controller::cpu, name_ + kIdleSuffix));
  TRY_GRANTED(enforce(root, Controller::cpu, {.borrow = CpuSet()}));
  return root;
}

std::vector<Cgroup> Roots::twin_cpu_roots() const {
  const auto& own = host_.legacy[Controller::cpu];
  if (!own || std::ranges::count(paths_, own->child(name_ + kIdleSuffix).path()) == 0) return {};
  return {own->child(name_), own->child(name_ + kIdleSuffix)};
}

Granted<Cgroup> Roots::with_legacy(Controller controller, const std::string& name) {
  const Cgroup& own = *host_.legacy[controller];
  TRY_GRANTED(check_writable(own));
  Cgroup root = own.child(name);
  TRY(create_legacy_group(root, controller));
  claim(root);
  if (controller == Controller::cpuset) TRY_GRANTED(inherit_cpuset(own, root));
  return root;
}

Granted<Cgroup> Roots::with_unified(Controller controller) {
  Cgroup root = TRY_GRANTED(tracking());
  const Cgroup& own = *host_.unified;
  if (!lists_controller(own.file("cgroup.controllers"), controller)) {
    return deny(text("{} is not delegated to {}", name_of(controller), own.path()),
                ::geteuid() == 0
                    ? "set Delegate=yes on its unit, or enable it in the parent's cgroup.subtree_control"
                    : "have root add `Delegate=cpu cpuset io memory pids` with `systemctl edit user@.service`");
  }
  if (!moved_in_) {
    moved_in_ = true;
    const Cgroup leaf = root.child(kKeeperLeaf);
    TRY(os::make_folders(leaf.path(), 0755));
    for (const int pid : residents_) TRY(os::write_file(leaf.file("cgroup.procs"), text("{}", pid)));
  }
  TRY_GRANTED(enable(own, controller));
  TRY_GRANTED(enable(root, controller));
  return root;
}

void Roots::clear(const std::string& path) {
  std::vector<std::string> children;
  for (const std::string& child : os::list_folder(path, os::Entries::folders)) {
    if (child != kKeeperLeaf) children.push_back(text("{}/{}", path, child));
  }
  purge_cgroups(children);
}

void Roots::remove() {
  for (const std::string& path : paths_) clear(path);
  if (moved_in_) move_out();
  for (const std::string& path : paths_) remove_cgroup(path);
  paths_.clear();
}

keeper::saved::CgroupTree Roots::save() const {
  keeper::saved::CgroupTree saved{.roots = paths_, .moved_in = moved_in_};
  for (const Controller controller : kValues<Controller>) {
    if (in_use_[controller]) saved.controllers.emplace_back(name_of(controller));
  }
  return saved;
}

void Roots::restore(const keeper::saved::CgroupTree& saved) {
  paths_ = saved.roots;
  moved_in_ = saved.moved_in;
  for (const Controller controller : kValues<Controller>) {
    in_use_[controller] = std::ranges::count(saved.controllers, name_of(controller)) > 0;
  }
}

void Roots::move_out() const {
  const Cgroup& own = *host_.unified;
  const Cgroup root = own.child(name_);
  // A cgroup takes processes again once it hands on no controller. The host's root, which has no type, always does.
  if (os::exists(own.file("cgroup.type"))) {
    static_cast<void>(withdraw_controllers(root.path()));
    for (const Controller controller : kValues<Controller>) {
      static_cast<void>(os::write_file(own.file("cgroup.subtree_control"), text("-{}", name_of(controller))));
    }
  }
  // A job that could not be killed stays in its pool, where the next keeper finds it.
  for (const int pid : members_of(root.child(kKeeperLeaf).path())) {
    static_cast<void>(os::write_file(own.file("cgroup.procs"), text("{}", pid)));
  }
}

Result<> reopen_unit_cgroup() {
  const std::optional<Cgroup> own = Host::discover().unified;
  if (!own) return {};
  // systemd runs ExecStopPost= of a unit with Delegate= in this child of the unit's cgroup.
  if (!own->name.ends_with(".service/.control")) {
    return fail("this process is in {}, so it is not the ExecStopPost= of a service with Delegate=yes", own->path());
  }
  return withdraw_controllers(os::parent_of(own->path()));
}

}  // namespace bulkhead::isolation
