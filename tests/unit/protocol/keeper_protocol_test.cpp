// The bytes of the keeper's protocol, spelt out. A test here that must change means that an upgrade breaks.
#include "common/protocol/keeper_protocol.hpp"

#include <gmock/gmock.h>

namespace bulkhead::keeper {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

std::string little_endian(std::uint64_t value, int size) {
  std::string bytes;
  for (int index = 0; index < size; ++index) bytes += static_cast<char>(value >> (8 * index));
  return bytes;
}

std::string number(std::uint64_t value) { return little_endian(value, 8); }
std::string block(const std::string& value) { return little_endian(value.size(), 4) + value; }
std::string entry(const std::string& name, const std::string& value) {
  return static_cast<char>(name.size()) + name + block(value);
}
std::string entry(const std::string& name, std::uint64_t value) { return entry(name, number(value)); }
std::string cpus(const std::string& name, unsigned cpu) { return entry(name, entry("cpus", block(number(cpu)))); }

void expect_bytes(const KeeperRequest& request, const std::string& bytes) {
  EXPECT_EQ(encode_request(request), bytes);
  const auto decoded = decode_request(bytes).request;
  ASSERT_TRUE(decoded) << decoded.error().message;
  EXPECT_EQ(encode_request(*decoded), bytes);
}

void expect_bytes(const Report& report, const std::string& bytes) {
  EXPECT_EQ(encode_report({report}), bytes);
  const auto decoded = decode_report(bytes);
  ASSERT_TRUE(decoded);
  EXPECT_EQ(encode_report(*decoded), bytes);
}

Ending an_ending() { return {Outcome::timed_out, 124, 15, "why", true}; }

std::string ending_bytes() {
  return entry("ending", entry("outcome", "timed_out") + entry("status", 124) + entry("signal", 15) +
                             entry("reason", "why") + entry("bad_program", 1));
}

TEST(KeeperBytes, AMessageIsAnEntryAndItsEnvelope) {
  std::string message = encode_request(Identify{7});
  add_request_id(message, 9);
  EXPECT_EQ(message, "\10identify\20\0\0\0\3pid\10\0\0\0\7\0\0\0\0\0\0\0\7request\10\0\0\0\11\0\0\0\0\0\0\0"s);
  EXPECT_EQ(decode_request(message).id, 9);
  EXPECT_EQ(encode_report({Leaving(), 3, 4}), entry("leaving", "") + entry("answers", 3) + entry("heard", 4));
}

TEST(KeeperBytes, Launch) {
  const ExecContext context{{1, 2, {3}}, "/a", {"A=1"}, 4, 5, {6, 7, 8}, {{9, 10}}, 11};
  const std::string context_bytes =
      entry("identity", entry("uid", 1) + entry("gid", 2) + entry("groups", block(number(3)))) + entry("cwd", "/a") +
      entry("env", entry("joined", "A=1\0"s)) + entry("umask", 4) + entry("nice", 5) +
      entry("deference", entry("policy", 6) + entry("io_priority", 7) + entry("oom_score", 8)) +
      entry("limits", block(entry("soft", 9) + entry("hard", 10))) + entry("ignored_signals", 11);
  expect_bytes(
      Launch{12,
             "pool-a",
             {"ls"},
             context,
             13us,
             14us,
             15us,
             Stdio::logged,
             true,
             Payload("in"),
             "/o",
             16,
             true,
             true,
             true,
             "n",
             Enclosures{true, WordCounts{17, 18}},
             19,
             true,
             true,
             20,
             21,
             "dog"},
      entry(
          "launch",
          entry("id", 12) + entry("compartment", "pool-a") + entry("argv", entry("joined", "ls\0"s)) +
              entry("surroundings", context_bytes) + entry("timeout", 13) + entry("kill_grace", 14) +
              entry("linger", 15) + entry("stdio", "logged") + entry("cwd_passed", 1) + entry("input", "in") +
              entry("output_path", "/o") + entry("output_limit", 16) + entry("keep_earlier_output", 1) +
              entry("measure_memory", 1) + entry("tethered", 1) + entry("note", "n") +
              entry("enclosures", entry("input", 1) + entry("words", entry("arguments", 17) + entry("variables", 18))) +
              entry("client", 19) + entry("append_output", 1) + entry("setuid", 1) + entry("batch", 20) +
              entry("slot", 21) + entry("watchdog", "dog")));
}

TEST(KeeperBytes, Configure) {
  const std::string disk =
      entry("path", "/") + entry("read", 9) + entry("write", 10) + entry("read_iops", 11) + entry("write_iops", 12);
  const std::string limits = cpus("cpus", 1) + entry("dedicated", 1) + entry("pids", 2) + entry("cpu_quota", 3) +
                             entry("cpu_weight", 4) + entry("memory", 5) + entry("job_memory", 6) + cpus("borrow", 8) +
                             entry("io_max", block(disk));
  const std::string pool =
      entry("name", "pool-a") + entry("limits", limits) + entry("tier", "sheddable") + entry("may_lack_disks", 1);
  const CgroupSpec spec{
      "pool-a", {CpuSet({1}), true, 2, 3, 4, 5, 6, CpuSet({8}), {{"/", 9, 10, 11, 12}}}, Tier::sheddable, true};
  expect_bytes(Configure{{{spec}, false, true, CpuSet({7})}},
               entry("configure", entry("layout", entry("compartments", block(pool)) + entry("required", number(0)) +
                                                      entry("reserve_cpus", 1) + cpus("spare_cpus", 7))));
}

TEST(KeeperBytes, SmallMessages) {
  expect_bytes(Signal{1, 2}, entry("signal", entry("id", 1) + entry("signal", 2)));
  expect_bytes(Stop{1, an_ending(), true}, entry("stop", entry("id", 1) + ending_bytes() + entry("at_once", 1)));
  expect_bytes(Acknowledge{{1}}, entry("acknowledge", entry("ids", block(number(1)))));
  expect_bytes(Measure{true}, entry("measure", entry("all", 1)));
  expect_bytes(Shutdown(), entry("shutdown", ""));
  expect_bytes(Renew(), entry("renew", ""));
  expect_bytes(Recall{1}, entry("recall", entry("id", 1)));
  expect_bytes(SetWatchdog{1, "a", Instant(2us)},
               entry("set_watchdog", entry("user", 1) + entry("name", "a") + entry("until", 2)));
  expect_bytes(Returned{1}, entry("returned", entry("id", 1)));
  expect_bytes(Identified{1}, entry("identified", entry("id", 1)));
  expect_bytes(Refused{"no"}, entry("refused", entry("cause", "no")));
  const std::string withdrawal =
      entry("compartment", "a") + entry("cause", "b") + entry("cure", "c") + entry("escapes", 1);
  expect_bytes(Withdrawn{{{"a", "b", "c", true}}, CpuSet({1})},
               entry("withdrawn", entry("withdrawals", block(withdrawal)) + cpus("cpus", 1)));
}

TEST(KeeperBytes, ResultsAndTheWelcome) {
  const Ended ended{1,
                    an_ending(),
                    {2us, 3, 4, 5, {}, Leftovers{6, "d"}, "f"},
                    WallTime(7us),
                    8us,
                    Payload("o"),
                    Payload("e"),
                    "n",
                    true,
                    true,
                    9,
                    10};
  const std::string usage =
      entry("cpu", 2) + entry("peak_memory", 3) + entry("output_bytes", 4) + entry("output_dropped", 5) +
      entry("leftovers", entry("count", 6) + entry("description", "d")) + entry("output_failure", "f");
  const std::string result = entry("id", 1) + ending_bytes() + entry("usage", usage) + entry("started", 7) +
                             entry("ran", 8) + entry("stdout", "o") + entry("stderr", "e") + entry("note", "n") +
                             entry("stdout_enclosed", 1) + entry("stderr_enclosed", 1) + entry("slot", 9) +
                             entry("successor", 10);
  expect_bytes(ended, entry("ended", result));
  const std::string running = entry("id", 6) + entry("started", 7) + entry("note", "n") + entry("slot", 9);
  expect_bytes(
      Welcome{1, {2, WallTime(3us)}, true, CpuSet({4}), CpuSet({5}), {{6, Instant(7us), "n", 9}}, {ended}, 8, "ns", 3},
      entry("welcome", entry("pid", 1) + entry("lineage", entry("id", 2) + entry("since", 3)) + entry("outdated", 1) +
                           cpus("cpus", 4) + cpus("avoided_cpus", 5) + entry("running", block(running)) +
                           entry("ended", block(result)) + entry("results_to_follow", 8) + entry("namespaces", "ns") +
                           entry("protocol", 3)));
}

TEST(KeeperBytes, AFieldIsLeftOutOnlyIfItsDefaultIsBlankToo) {
  expect_bytes(Signal(), entry("signal", ""));
  expect_bytes(Stop{.ending = Ending::exited(0)},
               entry("stop", entry("ending", entry("outcome", "succeeded") + entry("status", number(0)))));
  expect_bytes(Identified{0}, entry("identified", entry("id", number(0))));
  expect_bytes(Launch{.context = {.cwd = "", .umask = 0}},
               entry("launch", entry("surroundings", entry("cwd", "") + entry("umask", number(0)))));
}

TEST(KeeperBytes, EarlierKeepersDoNotNameTheirProtocol) {
  const auto protocol_of = [](const std::string& fields) {
    return std::get<Welcome>(decode_report(entry("welcome", fields))->report).protocol;
  };
  EXPECT_EQ(protocol_of(entry("pid", 1)), 1);
  EXPECT_EQ(protocol_of(entry("pid", 1) + entry("capabilities", entry("answers", 1))), 2);
}

TEST(KeeperBytes, Measured) {
  const auto stall = [](const char* name, int some) {
    return entry(name, entry("some", some) + entry("full", some + 1));
  };
  const std::string job =
      entry("job", 11) + entry("slot", 12) + entry("slot_made", 13) + entry("cpu", 14) + entry("cpu_stall", 15);
  const std::string sample = entry("compartment", "a") + entry("cpu", 2) + entry("throttled", 3) + entry("memory", 4) +
                             stall("cpu_stall", 5) + stall("memory_stall", 7) + stall("io_stall", 9) +
                             entry("jobs", block(job)) + entry("reclaimable_memory", 17);
  const Sample taken{
      "a", 2us, 3us, 4, Stall{5us, 6us}, Stall{7us, 8us}, Stall{9us, 10us}, {{11, 12, Instant(13us), 14us, 15us}}, 17};
  expect_bytes(Measured{Instant(1us), {taken}, 16us},
               entry("measured", entry("taken", 1) + entry("samples", block(sample)) + entry("longest_turn", 16)));
}

TEST(KeeperBytes, Grants) {
  const std::string typed =
      entry("compartment", "a") + entry("provisions", block(entry("guarantee", "cpus") + entry("request", "cpus 1"))) +
      entry("shortfalls",
            block(entry("guarantee", "pids") + entry("request", "r") + entry("cause", "c") + entry("cure", "d")));
  const auto report_of = [](const std::string& grant) {
    return entry("report", entry("mechanism", "cgroup-v2") + entry("reserved", 1) + entry("grants", block(grant)));
  };
  const IsolationReport report{
      Mechanism::cgroup_v2, true, {{"a", {{Guarantee::cpus, "cpus 1"}}, {{Guarantee::pids, "r", "c", "d"}}}}};
  expect_bytes(Configured{"e", report}, entry("configured", entry("error", "e") + report_of(typed)));
  expect_bytes(Enforced{report}, entry("enforced", report_of(typed)));
}

TEST(KeeperProtocol, WhatTheKeeperDoesNotKnowIsRefusedByName) {
  const std::string limit = entry("layout", entry("compartments", block(entry("limits", entry("net_max", 1)))));
  const std::vector<std::pair<std::string, const char*>> cases = {
      {entry("lease", ""), "the request 'lease'"},
      {entry("launch", entry("id", 1) + entry("seccomp", 1)), "'seccomp'"},
      {entry("launch", entry("stdio", "terminal")), "'stdio.terminal'"},
      {entry("configure", limit), "'layout.compartments.limits.net_max'"},
      {entry("renew", "") + entry("urgent", 1), "'urgent'"},
      {entry("signal", entry("id", "short")), "malformed"},
  };
  for (const auto& [message, cause] : cases) {
    const ReceivedRequest received = decode_request(message + entry("request", 5));
    EXPECT_EQ(received.id, 5);
    ASSERT_FALSE(received.request) << cause;
    EXPECT_THAT(received.request.error().message, HasSubstr(cause));
  }
}

TEST(KeeperProtocol, TheDaemonSkipsWhatItDoesNotKnow) {
  const auto decoded = decode_report(entry("welcome", entry("pid", 1) + entry("leases", 1)));
  EXPECT_EQ(std::get<Welcome>(decoded->report).pid, 1);
  EXPECT_FALSE(decode_report(entry("leased", "")));
}

}  // namespace
}  // namespace bulkhead::keeper
