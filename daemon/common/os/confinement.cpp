#include "common/os/confinement.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <charconv>
#include <span>

#include "common/base/text.hpp"
#include "common/os/file.hpp"
#include "common/os/process.hpp"

namespace bulkhead::os {
namespace {

// The rest of the line of /proc/PID/status that has this name.
std::string_view status_value(std::string_view status, std::string_view name) {
  const std::string key = text("\n{}:\t", name);
  const std::size_t start = status.find(key);
  if (start == std::string_view::npos) return {};
  const std::string_view rest = status.substr(start + key.size());
  return rest.substr(0, rest.find('\n'));
}

std::uint64_t status_number(std::string_view status, std::string_view name, int base = 10) {
  const std::string_view digits = status_value(status, name);
  std::uint64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  return number;
}

// Its id and its path. The kernel writes no more of the table than is asked for, which matters with many mounts.
std::optional<std::string> read_first_mount(int process_folder) {
  const auto table = open_file("mountinfo", O_RDONLY, process_folder);
  std::array<char, 128> start{};
  if (!table || ::read(table->get(), start.data(), start.size() - 1) < 0) return std::nullopt;
  const auto fields = split(start.data(), ' ');
  return fields.size() < 5 ? std::string(start.data()) : text("{} {}", fields[0], fields[4]);
}

std::string read_security_label(int process_folder) {
  const std::string written = read_file("attr/current", process_folder).value_or("");
  const std::string_view label = trim(written.c_str());
  const bool is_free_of_apparmor = label == "unconfined" || label.ends_with(" (unconfined)");
  const bool is_free_of_selinux = label.find(":unconfined_t:") != std::string_view::npos ||
                                  label.find(":unconfined_service_t:") != std::string_view::npos;
  return is_free_of_apparmor || is_free_of_selinux ? "" : std::string(label);
}

// `path` is the folder of a process or of one of its threads.
std::optional<Confinement> read_confinement(const std::string& path) {
  const auto folder = open_file(path, O_PATH | O_DIRECTORY);
  if (!folder) return std::nullopt;
  const int at = folder->get();
  const auto status = read_file("status", at);
  if (!status) return std::nullopt;
  struct stat network {};
  ::fstatat(at, "net/unix", &network, 0);
  Confinement found{.uid_map = read_file("uid_map", at).value_or(""),
                    .pid_namespaces = split(status_value(*status, "NSpid"), '\t').size(),
                    .network = network.st_ino,
                    .links = read_namespace_links(at),
                    .seccomp_filters = status_number(*status, "Seccomp_filters"),
                    .security_label = read_security_label(at),
                    .no_new_privs = status_value(*status, "NoNewPrivs") != "0",
                    .capabilities = status_number(*status, "CapPrm", 16),
                    .capability_bound = status_number(*status, "CapBnd", 16)};
  // Last, since it fails once the process has begun to exit, and so shows that all the above was still true.
  auto first_mount = read_first_mount(at);
  if (!first_mount) return std::nullopt;
  found.first_mount = std::move(*first_mount);
  return found;
}

}  // namespace

std::optional<Confinement> confinement_of(pid_t process) {
  if (auto found = read_confinement(text("/proc/{}", process))) return found;
  // Its first thread may have exited alone.
  constexpr std::size_t kMostTried = 4;
  const std::vector<pid_t> threads = threads_of(process);
  for (const pid_t thread : std::span(threads).first(std::min(threads.size(), kMostTried))) {
    if (auto found = read_confinement(text("/proc/{}/task/{}", process, thread))) return found;
  }
  return std::nullopt;
}

std::optional<std::string> find_difference(const Confinement& inner, const Confinement& outer, uid_t user) {
  if (inner.first_mount != outer.first_mount) return "mount namespace or root folder";
  if (inner.uid_map != outer.uid_map) return "user namespace";
  if (inner.pid_namespaces != outer.pid_namespaces) return "pid namespace";
  if (inner.network != outer.network) return "network namespace";
  for (std::size_t kind = 0; kind < kNamespaceKinds.size(); ++kind) {
    const std::string& one = inner.links.at(kind);
    const std::string& other = outer.links.at(kind);
    if (!one.empty() && !other.empty() && one != other) return text("{} namespace", kNamespaceKinds.at(kind));
  }
  if (inner.seccomp_filters != outer.seccomp_filters) return "seccomp filter";
  if (inner.security_label != outer.security_label) return "security label";
  const bool has_fewer = user == 0 && (outer.capabilities & ~inner.capabilities) != 0;
  const bool can_gain_fewer = !inner.no_new_privs && (outer.capability_bound & ~inner.capability_bound) != 0;
  if (has_fewer || can_gain_fewer) return "set of capabilities";
  return std::nullopt;
}

bool has_capability(pid_t process, int capability) {
  const std::string status = read_file(text("/proc/{}/status", process)).value_or("");
  return (status_number(status, "CapEff", 16) >> capability & 1U) != 0;
}

std::uint64_t count_own_seccomp_filters() {
  return status_number(read_file("/proc/self/status").value_or(""), "Seccomp_filters");
}

}  // namespace bulkhead::os
