// All that a keeper knows, as it passes it to the program that it becomes in an upgrade.
//
// The names are for good, as in keeper_protocol.hpp. A program that does not know one of them refuses the state, and
// the keeper stays as it is.
#pragma once

#include "common/protocol/keeper_protocol.hpp"

namespace bulkhead::keeper::saved {

using Number = std::uint64_t;

// What the keeper of 0.2.0 hands over, and this one has no use for.
using Skipped = std::optional<std::string>;

// It stays open through the exec.
struct Descriptor {
  int number = -1;
  BULKHEAD_FIELDS(number)
};

struct CgroupTree {
  std::vector<std::string> roots;
  std::vector<std::string> controllers;  // Those in use, by the kernel's names.
  bool moved_in = false;
  std::optional<Layout> layout;
  BULKHEAD_FIELDS(roots, controllers, moved_in, layout)
};

struct Mark {
  std::string variable;
  Duration leader_started{};
  std::optional<Number> lock_limit;  // See keeper/cgroups/keeper_tag.hpp.
  BULKHEAD_FIELDS(variable, leader_started, lock_limit)
};

struct JobCgroup {
  Number number = 0;
  Instant made;
  std::optional<std::string> path;
  std::string name;
  std::optional<std::string> memory_path;
  bool memory_is_v2 = false;
  bool own_memory = false;
  std::optional<Number> own_limit;
  bool own_limit_is_the_pools = false;
  Number inherited_total = 0;
  Number inherited_shared = 0;
  Number inherited_peak = 0;
  Duration cpu_time{};
  std::optional<Mark> mark;
  BULKHEAD_FIELDS(number, made, path, name, memory_path, memory_is_v2, own_memory, own_limit, own_limit_is_the_pools,
                  inherited_total, inherited_shared, inherited_peak, cpu_time, mark)
};

struct Grace {
  int pid = 0;
  Instant until;
  BULKHEAD_FIELDS(pid, until)
};

struct Linger {
  Instant deadline;
  std::vector<Grace> daemons;
  unsigned ended = 0;
  std::vector<std::string> named;
  std::optional<std::string> remark;
  Skipped gauge;
  BULKHEAD_FIELDS(deadline, daemons, ended, named, remark, gauge)
};

struct Guest {
  Descriptor socket;
  Descriptor pidfd;
  int session = 0;
  int client = 0;
  BULKHEAD_FIELDS(socket, pidfd, session, client)
};

struct ProcessTree {
  JobCgroup cgroup;
  int leader = 0;
  Duration kill_grace{};
  std::optional<Duration> longest_linger;
  std::string program;
  std::string folder;
  std::string output_file;
  bool terminating = false;
  bool killed = false;
  std::optional<Ending> verdict;
  std::optional<Ending> interruption;
  Skipped suspended;
  std::optional<Linger> linger;
  bool has_reported = false;
  std::optional<Ending> launch_failure;
  std::optional<int> wait_status;
  Duration timeout{};
  std::optional<Instant> deadline;
  std::optional<Guest> guest;
  BULKHEAD_FIELDS(cgroup, leader, kill_grace, longest_linger, program, folder, output_file, terminating, killed,
                  verdict, interruption, suspended, linger, has_reported, launch_failure, wait_status, timeout,
                  deadline, guest)
};

struct Tap {
  std::optional<Descriptor> pipe;
  std::string kept;
  std::optional<Descriptor> file;
  Number size = 0;
  BULKHEAD_FIELDS(pipe, kept, file, size)
};

struct Capture {
  std::vector<Tap> taps;
  Number limit = 0;
  Number dropped = 0;
  bool may_use_files = true;  // Unused, but the keeper of 0.2.0 saves it.
  std::optional<std::string> log_folder;
  Number logged = 0;
  BULKHEAD_FIELDS(taps, limit, dropped, may_use_files, log_folder, logged)
};

struct HeldResult {
  Ended ended;
  std::vector<Descriptor> files;
  BULKHEAD_FIELDS(ended, files)
};

struct Job {
  HeldResult result;  // As far as it is known.
  Instant started;
  std::string cgroup;
  bool tethered = false;
  std::optional<ProcessTree> tree;
  std::optional<ProcessTree> file_writer;
  std::optional<std::string> writer_failure;
  std::optional<Capture> capture;
  BULKHEAD_FIELDS(result, started, cgroup, tethered, tree, file_writer, writer_failure, capture)
};

struct CpuTime {
  std::string cgroup;
  Duration used{};
  BULKHEAD_FIELDS(cgroup, used)
};

struct Supervisor {
  Descriptor reports_read_end;  // Children that have yet to exec, and file writers, still write to this pipe.
  Descriptor reports_write_end;
  Number last_cgroup_number = 0;
  std::vector<CpuTime> reaped_cpu_time;
  BULKHEAD_FIELDS(reports_read_end, reports_write_end, last_cgroup_number, reaped_cpu_time)
};

struct Watchdog {
  std::uint32_t user = 0;
  std::string name;
  Instant until;
  std::vector<Number> jobs;
  BULKHEAD_FIELDS(user, name, until, jobs)
};

struct Watchdogs {
  std::vector<Watchdog> all;
  BULKHEAD_FIELDS(all)
};

struct Keeper {
  Descriptor lock;
  Descriptor listener;
  Lineage lineage;
  CpuSet avoided_cpus;
  Duration longest_grace{};
  CgroupTree cgroups;
  Supervisor supervisor;
  std::vector<Job> jobs;
  std::vector<HeldResult> results;
  std::optional<Watchdogs> watchdogs;
  BULKHEAD_FIELDS(lock, listener, lineage, avoided_cpus, longest_grace, cgroups, supervisor, jobs, results, watchdogs)
};

}  // namespace bulkhead::keeper::saved
