#include "keeper/cgroups/host.hpp"

#include <libcgroup.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "common/base/text.hpp"
#include "common/os/file.hpp"
#include "keeper/cgroups/cgroup.hpp"

namespace bulkhead::isolation {
namespace {

// Lines of /proc/PID/cgroup read "ID:CONTROLLERS:NAME", and the v2 hierarchy has no controllers there.
std::optional<std::string> cgroup_name(int pid, std::string_view controller) {
  const std::string table = read_knob(text("/proc/{}/cgroup", pid));
  for (std::string_view line : split(table, '\n')) {
    line.remove_prefix(line.find(':') + 1);
    const auto controllers = split(line.substr(0, line.find(':')), ',');
    if (controller.empty() ? !controllers.empty() : std::ranges::count(controllers, controller) == 0) continue;
    const std::string_view name = line.substr(line.find(':') + 1);
    return std::string(name == "/" ? "" : name);
  }
  return std::nullopt;
}

std::optional<std::string> unified_mount() {
  for (const char* path : {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}) {
    if (struct statfs status{}; ::statfs(path, &status) == 0 && status.f_type == CGROUP2_SUPER_MAGIC) return path;
  }
  return std::nullopt;
}

std::optional<std::string> mount_of(Controller controller) {
  char* mount = nullptr;
  if (::cgroup_get_subsys_mount_point(std::string(name_of(controller)).c_str(), &mount) != 0) return std::nullopt;
  return std::unique_ptr<char, decltype(&::free)>(mount, ::free).get();
}

// Calls `use(group, controller)` with libcgroup's description of one controller of one group.
template <class Use>
Result<> with_group(const Cgroup& group, Controller controller, const Use& use) {
  const std::unique_ptr<cgroup, void (*)(cgroup*)> described(::cgroup_new_cgroup(group.name.c_str()),
                                                             [](cgroup* doomed) { ::cgroup_free(&doomed); });
  cgroup_controller* part = ::cgroup_add_controller(described.get(), std::string(name_of(controller)).c_str());
  const int error = part != nullptr ? use(described.get(), part) : ECGINVAL;
  if (error == 0) return {};
  return fail("{}", error == ECGOTHER ? describe_errno(::cgroup_get_last_errno()) : ::cgroup_strerror(error));
}

}  // namespace

Host Host::discover() {
  Host host;
  const auto mount = unified_mount();
  if (const auto name = unified_cgroup_of(::getpid()); mount && name) host.unified = Cgroup{*mount, *name, true};
  if (::cgroup_init() != 0) return host;
  for (const Controller controller : kValues<Controller>) {
    const auto legacy_mount = mount_of(controller);
    const auto name = cgroup_name(::getpid(), name_of(controller));
    if (legacy_mount && name) host.legacy[controller] = Cgroup{*legacy_mount, *name, false};
  }
  return host;
}

bool Host::is_hybrid() const {
  return std::ranges::any_of(legacy, [](const auto& cgroup) { return cgroup.has_value(); });
}

bool Host::is_ours_alone(const std::vector<int>& our_processes) const {
  if (!unified) return false;
  const std::string path = unified->path();
  const auto marked = [&](const char* name) { return ::getxattr(path.c_str(), name, nullptr, 0) > 0; };
  const auto ours = [&](int pid) { return std::ranges::count(our_processes, pid) > 0; };
  // A user's manager cannot set the marks on every kernel, but all below it is the user's.
  const bool delegated =
      marked("trusted.delegate") || marked("user.delegate") || (::geteuid() != 0 && ::access(path.c_str(), W_OK) == 0);
  return delegated && std::ranges::all_of(members_of(path), ours);
}

std::optional<std::string> unified_cgroup_of(int pid) { return cgroup_name(pid, ""); }

bool lists_controller(const std::string& path, Controller controller) {
  const std::string listed = read_knob(path);
  return std::ranges::count(split(listed, ' '), name_of(controller)) > 0;
}

Result<> create_legacy_group(const Cgroup& group, Controller controller) {
  if (os::exists(group.path())) return {};  // A create that fails may delete a group that was there before.
  const auto created = with_group(group, controller, [](cgroup* described, cgroup_controller*) {
    return ::cgroup_create_cgroup(described, /*ignore_ownership=*/1);
  });
  if (!created) return fail("cannot make {}: {}", group.path(), created.error().message);
  return {};
}

Result<> write_limit(const Cgroup& group, Controller controller, const char* knob, const std::string& value) {
  return with_group(group, controller, [&](cgroup* described, cgroup_controller* part) {
    const int error = ::cgroup_add_value_string(part, knob, value.c_str());
    return error != 0 ? error : ::cgroup_modify_cgroup(described);
  });
}

}  // namespace bulkhead::isolation
