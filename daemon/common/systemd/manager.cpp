#include "common/systemd/manager.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <systemd/sd-bus.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <future>
#include <memory>
#include <optional>
#include <thread>

#include "common/base/text.hpp"
#include "common/os/socket.hpp"

namespace bulkhead::sd {
namespace {

constexpr const char* kService = "org.freedesktop.systemd1";
constexpr const char* kObject = "/org/freedesktop/systemd1";
constexpr const char* kManager = "org.freedesktop.systemd1.Manager";
constexpr const char* kOwnUnit = "/org/freedesktop/systemd1/unit/self";
constexpr Duration kPatience = 25s;
constexpr Duration kStopPatience = 5s;

using Bus = std::unique_ptr<sd_bus, decltype(&::sd_bus_flush_close_unref)>;
using Message = std::unique_ptr<sd_bus_message, decltype(&::sd_bus_message_unref)>;

Result<> check(int result, const char* action) {
  if (result < 0) return fail("cannot {}: {}", action, describe_errno(-result));
  return {};
}

Result<Bus> connect() {
  sd_bus* bus = nullptr;
  if (::geteuid() == 0) {
    TRY(check(::sd_bus_open_system(&bus), "reach the system bus"));
  } else {
    TRY(check(::sd_bus_open_user(&bus),
              "reach your user bus (is dbus-user-session installed, and are you logged in?)"));
  }
  return Bus(bus, ::sd_bus_flush_close_unref);
}

// From another pid namespace, systemd would take our pids for those of strangers, and move these.
Result<Bus> connect_to_name_pids() {
  Bus bus = TRY(connect());
  if (TRY(os::peer_of(::sd_bus_get_fd(bus.get()))).pid == 0) return fail("systemd is outside this pid namespace");
  return bus;
}

// `fill` appends the arguments, and returns as sd_bus_message_append does.
template <class Fill>
Result<> call_manager(sd_bus* bus, const char* method, const Fill& fill) {
  sd_bus_message* raw = nullptr;
  TRY(check(::sd_bus_message_new_method_call(bus, &raw, kService, kObject, kManager, method), "call systemd"));
  const Message request(raw, ::sd_bus_message_unref);
  TRY(check(fill(raw), "call systemd"));
  sd_bus_error error{};
  if (::sd_bus_call(bus, raw, kPatience.count(), &error, nullptr) >= 0) return {};
  Failure refusal = fail("systemd refused {}: {}", method, error.message != nullptr ? error.message : error.name);
  ::sd_bus_error_free(&error);
  return refusal;
}

// Appends the property `name`, whose value is an array of numbers.
template <class T>
int append_array_property(sd_bus_message* message, const char* name, char type, const std::vector<T>& values) {
  const std::string signature{'a', type};
  ::sd_bus_message_open_container(message, 'r', "sv");
  ::sd_bus_message_append(message, "s", name);
  ::sd_bus_message_open_container(message, 'v', signature.c_str());
  ::sd_bus_message_append_array(message, type, values.data(), values.size() * sizeof(T));
  ::sd_bus_message_close_container(message);
  return ::sd_bus_message_close_container(message);
}

// The reply, open at the value.
Result<Message> get_property(sd_bus* bus, const char* object, const char* interface, const char* name,
                             const char* type) {
  sd_bus_message* reply = nullptr;
  TRY(check(::sd_bus_get_property(bus, kService, object, interface, name, nullptr, &reply, type), "ask systemd"));
  return Message(reply, ::sd_bus_message_unref);
}

Result<bool> has_stop_job() {
  const Bus bus = TRY(connect());
  const Message job = TRY(get_property(bus.get(), kOwnUnit, "org.freedesktop.systemd1.Unit", "Job", "(uo)"));
  std::uint32_t id = 0;
  const char* object = nullptr;
  TRY(check(::sd_bus_message_read(job.get(), "(uo)", &id, &object), "understand systemd"));
  if (id == 0) return false;  // Somebody else sent the signal.

  const Message type = TRY(get_property(bus.get(), object, "org.freedesktop.systemd1.Job", "JobType", "s"));
  const char* name = nullptr;
  TRY(check(::sd_bus_message_read(type.get(), "s", &name), "understand systemd"));
  return std::string_view(name) == "stop";
}

struct StartJob {
  std::string unit;
  std::optional<std::string> result;

  static int on_removed(sd_bus_message* signal, void* data, sd_bus_error* /*error*/) {
    auto* job = static_cast<StartJob*>(data);
    const char* unit = nullptr;
    const char* result = nullptr;
    if (::sd_bus_message_read(signal, "uoss", nullptr, nullptr, &unit, &result) >= 0 && job->unit == unit) {
      job->result = result;
    }
    return 0;
  }
};

}  // namespace

bool host_runs_systemd() { return ::sd_booted() > 0; }

void notify(const std::string& state) { ::sd_notify(0, state.c_str()); }

void notify_waiting(const std::string& status) {
  notify(text("STATUS={}\nEXTEND_TIMEOUT_USEC={}", status, Duration(90s).count()));
}

void notify_stopping(Duration longest_grace) {
  notify(text("STOPPING=1\nEXTEND_TIMEOUT_USEC={}", (longest_grace + 1min).count()));
}

Result<bool> is_stopping_for_good() {
  // On a thread, since sd-bus waits 90 s for a stuck bus to greet it.
  std::packaged_task question(has_stop_job);
  auto answer = question.get_future();
  std::thread(std::move(question)).detach();
  if (answer.wait_for(kStopPatience) != std::future_status::ready) return fail("systemd does not answer on the bus");
  return answer.get();
}

void store_listener(int fd) { ::sd_pid_notify_with_fds(0, 0, "FDSTORE=1\nFDNAME=listener", &fd, 1); }

os::Fd stored_listener(const std::string& path) {
  if (::sd_listen_fds(1) < 1) return {};
  os::Fd stored(SD_LISTEN_FDS_START);
  if (::sd_is_socket_unix(stored.get(), SOCK_STREAM, 1, path.c_str(), 0) > 0 && ::access(path.c_str(), F_OK) == 0) {
    return stored;
  }
  notify("FDSTOREREMOVE=1\nFDNAME=listener");
  return {};
}

Result<> enter_delegated_scope(const std::string& scope, const std::string& slice,
                               const std::vector<pid_t>& processes) {
  StartJob job{scope};
  const Bus bus = TRY(connect_to_name_pids());
  TRY(check(
      ::sd_bus_match_signal(bus.get(), nullptr, nullptr, kObject, kManager, "JobRemoved", StartJob::on_removed, &job),
      "listen to systemd"));
  TRY(call_manager(bus.get(), "StartTransientUnit", [&](sd_bus_message* request) {
    ::sd_bus_message_append(request, "ss", scope.c_str(), "fail");
    ::sd_bus_message_open_container(request, 'a', "(sv)");
    ::sd_bus_message_append(request, "(sv)", "Description", "s", "bulkhead, started by hand");
    ::sd_bus_message_append(request, "(sv)", "Delegate", "b", 1);
    ::sd_bus_message_append(request, "(sv)", "TasksMax", "t", UINT64_MAX);
    ::sd_bus_message_append(request, "(sv)", "CollectMode", "s", "inactive-or-failed");
    if (::geteuid() == 0) ::sd_bus_message_append(request, "(sv)", "Slice", "s", slice.c_str());
    append_array_property(request, "PIDs", 'u', processes);
    ::sd_bus_message_close_container(request);
    return ::sd_bus_message_append(request, "a(sa(sv))", 0);
  }));
  for (const Instant deadline = clock_now() + kPatience; !job.result && clock_now() < deadline;) {
    const int progress = ::sd_bus_process(bus.get(), nullptr);
    TRY(check(progress == 0 ? ::sd_bus_wait(bus.get(), Duration(1s).count()) : progress, "hear from systemd"));
  }
  if (job.result != "done") return fail("systemd did not start {}: {}", scope, job.result.value_or("no answer"));
  return {};
}

Result<> attach_to_unit(const std::string& unit, const std::string& cgroup, pid_t process) {
  const Bus bus = TRY(connect_to_name_pids());
  return call_manager(bus.get(), "AttachProcessesToUnit", [&](sd_bus_message* request) {
    return ::sd_bus_message_append(request, "ssau", unit.c_str(), cgroup.c_str(), 1, process);
  });
}

Result<> set_allowed_cpus(const std::string& unit, const std::vector<unsigned>& cpus) {
  std::vector<std::uint8_t> bits(cpus.empty() ? 0 : cpus.back() / 8 + 1);
  for (const unsigned cpu : cpus) bits[cpu / 8] |= static_cast<std::uint8_t>(1U << cpu % 8);
  const Bus bus = TRY(connect());
  return call_manager(bus.get(), "SetUnitProperties", [&](sd_bus_message* request) {
    ::sd_bus_message_append(request, "sb", unit.c_str(), 1);
    ::sd_bus_message_open_container(request, 'a', "(sv)");
    append_array_property(request, "AllowedCPUs", 'y', bits);
    return ::sd_bus_message_close_container(request);
  });
}

}  // namespace bulkhead::sd
