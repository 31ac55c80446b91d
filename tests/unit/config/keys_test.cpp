#include <pwd.h>
#include <unistd.h>

#include "configure.hpp"

namespace bulkhead::config {
namespace {

TEST(Borrowing, APoolReachesItsLendersCpusAndHasASlotForEach) {
  const auto pools = must(configure(R"(pools:
    a: {cpus: 0-1}
    b: {cpus: 2, borrow: a}
    c: {cpus: 3, borrow: all, concurrency: 2}
    d: {borrow: none}
    e: {borrow: [d]})",
                                    machine(6)))
                         .pools;
  EXPECT_EQ(pools[0].limits.borrow, std::nullopt);
  EXPECT_EQ(pools[1].limits.borrow, CpuSet({0, 1}));
  EXPECT_EQ(pools[1].concurrency, 3);
  EXPECT_EQ(pools[2].limits.borrow, CpuSet({0, 1, 4, 5}));
  EXPECT_EQ(pools[2].concurrency, 2);
  EXPECT_EQ(pools[3].limits.borrow, std::nullopt);
  EXPECT_EQ(pools[4].limits.borrow, CpuSet());
  EXPECT_EQ(pool_with("borrow: all").limits.borrow, std::nullopt);
  EXPECT_EQ(pool_with("borrow: []").limits.borrow, std::nullopt);
}

TEST(Borrowing, WhatTheKernelCannotRankIsRefused) {
  expect_errors({
      {in_pool("borrow:"), "f:3: pools.a.borrow: has no value"},
      {in_pool("borrow: true"), "f:3: pools.a.borrow: there is no pool 'true'; write a list"},
      {in_pool("borrow: [a]"), "f:3: pools.a.borrow: a pool cannot borrow from itself"},
      {"pools: {thumbs: , b: {borrow: [thumb]}}", "f:1: pools.b.borrow: there is no pool 'thumb'; did you mean"},
      {"pools: {a: {cpus: 0, borrow: b}, b: {cpus: 1, borrow: a}}", "f:1: pools.a.borrow: pool 'b' borrows too"},
      {"pools: {a: {cpus: 0, borrow: all}, b: {borrow: all}}", "f:1: pools.a.borrow: every pool borrows"},
      {"pools: {a: {cpus: 0}, b: {borrow: a}, c: }", "f:1: pools.b.borrow: it would also give way to pool 'c'"},
      {"pools: {a: , b: {borrow: a, cpu_weight: 5}}", "f:1: pools.b.borrow: a pool that borrows has the lowest weight"},
      {"pools: {a: , b: {borrow: a, tier: critical}}", "f:1: pools.b.borrow: a critical pool cannot borrow"},
  });
}

TEST(Disks, EachPathHasItsRates) {
  EXPECT_THAT(
      pool_with("io_max: {/srv: {read: 50M, write_iops: 500}, /dev/vdb: {write: 1k, read: none}}").limits.io_max,
      ElementsAre(DiskLimit{.path = "/srv", .read = 50U << 20U, .write_iops = 500},
                  DiskLimit{.path = "/dev/vdb", .write = 1024}));
  EXPECT_TRUE(pool_with("io_max: none").limits.io_max.empty());
  expect_errors({
      {in_pool("io_max: 20M"), "f:3: pools.a.io_max: '20M' is not a map of paths"},
      {in_pool("io_max: {write: 20M}"), "f:3: pools.a.io_max.write: is not an absolute path"},
      {in_pool("io_max: {/srv: {}}"), "f:3: pools.a.io_max./srv: sets no limit"},
      {in_pool("io_max: {/srv: {write: 20}}"), "f:3: pools.a.io_max./srv.write: '20' is less than 1K"},
      {in_pool("io_max: {/srv: {read_iops: 0}}"), "f:3: pools.a.io_max./srv.read_iops: '0' is not"},
  });
}

TEST(Keys, ResourcesNameTheirItems) {
  const PoolSpec pool = pool_with("resources: {gpu: {items: [0, 01], env: CUDA_VISIBLE_DEVICES}, usb-a: {items: [x]}}");
  EXPECT_THAT(pool.resources,
              ElementsAre(ResourceSpec{"gpu", {"0", "01"}, "CUDA_VISIBLE_DEVICES"}, ResourceSpec{"usb-a", {"x"}, ""}));
  for (const auto& [resources, cause] : std::vector<std::pair<std::string, std::string>>{
           {"{gpu: {items: 2}}", "a list that names each item"},
           {"{gpu: {items: []}}", "1 to 256 are allowed"},
           {"{gpu: {items: [0, 0]}}", "listed twice"},
           {"{gpu: {items: ['0,1']}}", "without a comma"},
           {"{gpu: {env: X}}", "needs items"},
           {"{gpu: {items: [0], env: 'A=B'}}", "the name of a variable"},
           {"{gpu: {items: [0], env: BULKHEAD_POOL}}", "bulkhead's own"},
           {"{gpu: {items: [0]}, GPU: {items: [1]}}", "would set the variable BULKHEAD_RESOURCE_GPU too"},
           {"{'a b': {items: [0]}}", "a resource's name"},
           {"[gpu]", "a map of resources"},
       }) {
    EXPECT_THAT(error_of(configure(in_pool("resources: " + resources))), HasSubstr(cause));
  }
  EXPECT_THAT(error_of(configure("pools: {a: &same {resources: {gpu: {items: [0]}}}, b: *same}")),
              HasSubstr("pool 'a' has the item '0' of gpu too"));
}

TEST(Keys, DefaultsAreThoseOfTheManual) {
  const Config config = must(configure("pools:\n  only:\n"));
  EXPECT_EQ(config.settings.metrics, (MetricsSpec{"127.0.0.1:9832", false}));
  EXPECT_TRUE(config.settings.isolation_required);
  EXPECT_FALSE(config.settings.reserve_cpus);
  EXPECT_EQ(config.settings.default_pool, "only");
  const PoolSpec& pool = config.pools.at(0);
  EXPECT_EQ(pool.limits, Limits{.cpus = machine(16).cpus()});
  EXPECT_EQ(pool.concurrency, 16);
  EXPECT_EQ(pool.queue, 1000);
  EXPECT_FALSE(pool.timeout || pool.queue_timeout || pool.allow || pool.breaker || pool.fallback || pool.worker);
}

TEST(Keys, TopLevel) {
  const Settings settings = settings_with(R"(socket: /run/b.sock
state_dir: /var/b
metrics: "[::1]:80"
isolation: best-effort
on_alert: [/bin/notify, "", 010, no, "null"]
history: {age: 1d, jobs: 5, size: 1M, job_output: 3K})");
  EXPECT_EQ(settings.socket, "/run/b.sock");
  EXPECT_EQ(settings.state_dir, "/var/b");
  EXPECT_EQ(settings.metrics, (MetricsSpec{"[::1]:80", true}));
  EXPECT_FALSE(settings.isolation_required);
  EXPECT_THAT(settings.on_alert.split(), ElementsAre("/bin/notify", "", "010", "no", "null"));
  EXPECT_EQ(settings.history.age, 24h);
  EXPECT_EQ(settings.history.jobs, 5);
  EXPECT_EQ(settings.history.size, 1 << 20);
  EXPECT_EQ(settings.history.job_output, 3072);
  EXPECT_EQ(settings_with("history: {size: 1M}").history.job_output, 1 << 19);
  EXPECT_TRUE(settings_with("on_alert: []").on_alert.empty());
  EXPECT_FALSE(must(configure("pools: {a: {}, b: {}}")).settings.default_pool);
}

TEST(Keys, Pool) {
  const PoolSpec pool = pool_with(R"(cpus: 2-3
    concurrency: "4"
    queue: 010
    timeout: 1h 30min
    queue_timeout: 2
    kill_grace: 0
    alert_after: 500ms
    pids: 64
    memory: 1G
    job_memory: 512m
    cpu_quota: 150%
    cpu_weight: 50
    allow: {users: [root, 4242], groups: root}
    tier: sheddable
    breaker: {failure_rate: 25%, min_jobs: 4, window: 10s, open_for: 1min, probes: 2, ignore: [2, 3]}
    fallback: {command: [echo, hi], when: [failed, out_of_memory, failed], concurrency: 2, timeout: 1s})");
  EXPECT_EQ(pool.limits, (Limits{CpuSet({2, 3}), true, 64, 150, 50, 1 << 30, 512 << 20}));
  EXPECT_EQ(pool.concurrency, 4);
  EXPECT_EQ(pool.queue, 10);
  EXPECT_EQ(pool.timeout, 90min);
  EXPECT_EQ(pool.queue_timeout, 2s);
  EXPECT_EQ(pool.kill_grace, 0s);
  EXPECT_EQ(pool.alert_after, 500ms);
  EXPECT_THAT(pool.allow.value().users, ElementsAre(0, 4242));
  EXPECT_THAT(pool.allow.value().groups, ElementsAre(0));
  EXPECT_EQ(pool.tier, Tier::sheddable);
  EXPECT_EQ(pool.breaker, (BreakerSpec{25, 4, 10s, 60s, 2, {2, 3}}));
  EXPECT_EQ(pool.fallback.value().command, (Words{"echo", "hi"}));
  EXPECT_THAT(pool.fallback.value().when, ElementsAre(Outcome::failed, Outcome::out_of_memory));
  EXPECT_EQ(pool.fallback.value().concurrency, 2);
  EXPECT_EQ(pool.fallback.value().timeout, 1s);
}

TEST(Keys, OtherSpellings) {
  EXPECT_EQ(pool_with("cpus: 2").limits.cpus, CpuSet({2}));
  for (const char* cpus : {"0-2,8", "\"0-2, 8\"", "[0-2, 8]", "[8, 0, 1, '2']"}) {
    EXPECT_EQ(pool_with("cpus: "s + cpus).limits.cpus, CpuSet({0, 1, 2, 8})) << cpus;
  }
  for (const char* on : {"{}", "true", "On", "YES"}) EXPECT_EQ(pool_with("breaker: "s + on).breaker, BreakerSpec{});
  for (const char* off : {"off", "False", "no", "none"}) EXPECT_FALSE(pool_with("breaker: "s + off).breaker);
  for (const char* none : {"none", "Infinity"}) {
    const PoolSpec pool =
        pool_with(text("{{timeout: {0}, queue_timeout: {0}, memory: {0}, job_memory: {0}, cpu_quota: {0}}}", none));
    EXPECT_FALSE(pool.timeout || pool.queue_timeout || pool.limits.limit_memory() || pool.limits.cpu_quota);
  }
}

TEST(Keys, PoolErrorsNameTheLineTheKeyAndWhatIsAllowed) {
  const std::vector<BadInput> cases{
      {"qeuue: 1", "qeuue: unknown key; did you mean 'queue'? (allowed here: cpus, cpu_count, concurrency,"},
      {"\"\\e[2J\": 1", "\\x1b[2J: unknown key"},
      {"{queue:5}", "queue:5: unknown key; a key is followed by a colon and a space"},
      {"queue: -1", "queue: '-1' is not a whole number from 0 to 10000000"},
      {"queue: 0x10", "queue: '0x10' is not a whole number"},
      {"queue: 5,", "queue: '5,' is not a whole number"},
      {"queue: 18446744073709551617", "queue: '18446744073709551617' is not a whole number"},
      {"queue:", "queue: has no value; it must be a whole number"},
      {"queue: [1]", "queue: is a list; it must be a whole number"},
      {"concurrency: 0", "concurrency: '0' is not a whole number from 1 to 100000"},
      {"timeout: 0", "timeout: a timeout must be above zero; for no limit write none"},
      {"timeout: null", "timeout: has no value; give one, or write none"},
      {"timeout: 'null'", "timeout: 'null' is not a duration"},
      {"alert_after: 0s", "alert_after: '0s' is not a duration above zero"},
      {"memory: 512", "memory: '512' is less than 1M"},
      {"{memory: 1G, job_memory: 2G}", "job_memory: 2G is more than the whole pool's memory; at most 1G"},
      {"cpu_quota: 150", "cpu_quota: '150' is not a whole percentage from 1% to 819200%, with the % sign"},
      {"cpu_quota: 0%", "cpu_quota: '0%' is not a whole percentage"},
      {"cpu_weight: 10001", "cpu_weight: '10001' is not a whole number from 1 to 10000"},
      {"cpus: 3-1", "cpus: the range '3-1' runs backwards"},
      {"cpus: []", "cpus: names no CPU"},
      {"{cpus: 1, cpu_count: 1}", "cpu_count: the pool has cpus as well"},
      {"tier: critcal", "tier: 'critcal' is not one of critical, normal, sheddable; did you mean 'critical'?"},
      {"allow: {}", "allow: names nobody"},
      {"allow: [root]", "allow: is a list; it must be a map of keys (users, groups)"},
      {"allow: {users: [no-such-one]}", "allow.users: there is no user 'no-such-one'"},
      {"allow: {users: [4294967295]}", "allow.users: there is no user"},
      {"allow: {groups: [no-such-one]}", "allow.groups: there is no group 'no-such-one'"},
      {"breaker: {ignore: [0]}", "breaker.ignore"},
      {"breaker:", "breaker: has no value; it must be on, off or a map"},
      {"breaker: {failure_rate: 101%}", "breaker.failure_rate: '101%' is not a whole percentage from 1% to 100%"},
      {"fallback: {timeout: 1s}", "fallback: needs a command"},
      {"fallback: {when: [cancelled]}", "fallback.when: 'cancelled' is not one of rejected, expired, timed_out,"},
      {"fallback: {when: []}", "fallback.when: is empty"},
      {"worker: {min: 1}", "worker: needs a command"},
      {"worker: {user: no-such-one}", "worker.user: there is no user"},
  };
  for (const auto& [line, error] : cases) expect_errors({{in_pool(line), "f:3: pools.a." + error}});
}

TEST(Keys, TopLevelErrors) {
  const std::vector<BadInput> cases{
      {"metric: off", "metric: unknown key; did you mean 'metrics'?"},
      {"metrics: 9832", "metrics: '9832' names no host; write 127.0.0.1:9832"},
      {"isolation: best_effort", "isolation: 'best_effort' is not one of required, best-effort; did you mean"},
      {"reserve_cpus: 2", "reserve_cpus: '2' is not true or false"},
      {"default_pool: b", "default_pool: there is no pool 'b'; did you mean 'a'?"},
      {"state_dir: ~/b", "state_dir: '~/b' is not an absolute path"},
      {"socket: /" + repeat("s", 107), "socket: the path is too long"},
      {"history: {job_output: 2K}", "history.job_output: '2K' is less than 3K"},
      {"history: {size: 1M, job_output: 2M}", "history.job_output: 2M is more than history.size"},
      {"on_alert: notify -v", "on_alert: a command is a list of words, not one string; write [notify, -v]"},
      {"on_alert: a | b", "on_alert: a command is a list of words, not one string; write [sh, -c, 'a | b']"},
      {"on_alert: [a, \"b\\0\"]", "on_alert: cannot hold a NUL"},
      {"on_alert: [a, null]", "on_alert: has no value; it must be a word"},
      {"on_alert: [a,, b]", "on_alert: has no value; it must be a word; look for a stray comma"},
      {"on_alert: ['']", "on_alert: names no program"},
  };
  for (const auto& [line, error] : cases) expect_errors({{at_top(line), "f:2: " + error}});
}

TEST(Keys, NamesAndNumberOfPools) {
  std::string most = "pools:\n";
  for (int index = 0; index < 1000; ++index) most += text("  {}._-Z:\n", index);
  EXPECT_EQ(must(configure(most)).pools.size(), 1000);
  EXPECT_EQ(must(configure("pools: {'null': {}}")).pools.at(0).name, "null");
  expect_errors({
      {most + "  more:\n", "f:1: pools: has 1001 pools; at most 1000"},
      {"", "f:1: pools: is missing"},
      {"# nothing\nmetrics: off", "f:1: pools: is missing"},
      {"pools: {}", "f:1: pools: has no pools"},
      {"pools: [a]", "f:1: pools: is a list"},
      {"- a", "f:1: is a list; it must be a map of keys (pools,"},
      {"pools:\n  a:\n  queue: 1", "f:3: pools.queue: this is a key of a pool; indent it"},
      {"pools:\n  null: {}", "f:2: pools: a key is missing or is not a name"},
  });
  for (const std::string& name : {""s, ".."s, "a/b"s, "-a"s, "a b"s, "\u00e9"s, repeat("a", 65)}) {
    EXPECT_THAT(error_of(configure(text("pools: {{'{}': }}", name))), HasSubstr("a pool's name is")) << name;
  }
}

TEST(Worker, RunsAsTheUserThatIsNamed) {
  const WorkerSpec worker =
      pool_with(text("worker: {{command: [cat], user: {}, min: 2, idle_timeout: 1m, max_calls: 9}}", ::geteuid()))
          .worker.value();
  EXPECT_EQ(worker.command, Words{"cat"});
  EXPECT_EQ(worker.identity.uid, ::geteuid());
  EXPECT_FALSE(worker.user.empty() || worker.home.empty());
  EXPECT_EQ(worker.min, 2);
  EXPECT_EQ(worker.idle_timeout, 1min);
  EXPECT_EQ(worker.max_calls, 9);
  expect_errors({{in_pool(text("worker: {{command: [cat], user: {}, min: 17}}", ::geteuid())),
                  "f:3: pools.a.worker.min: 17 is more than the pool's concurrency; at most 16"}});
}

TEST(Worker, RootMustNameAUser) {
  if (::geteuid() != 0) GTEST_SKIP() << "needs root";
  expect_errors({{in_pool("worker: {command: [cat]}"), "f:3: pools.a.worker: needs a user"},
                 {in_pool("worker: {user: 424242}"), "f:3: pools.a.worker.user: there is no user 424242"}});
  const WorkerSpec worker = pool_with("worker: {command: [cat], user: nobody}").worker.value();
  const ::passwd* nobody = ::getpwnam("nobody");
  EXPECT_EQ(worker.identity, (Identity{nobody->pw_uid, nobody->pw_gid, {nobody->pw_gid}}));
  EXPECT_EQ(worker.home, nobody->pw_dir);
}

TEST(Worker, OthersCanOnlyBeThemselves) {
  const uid_t before = ::geteuid();
  ASSERT_EQ(::seteuid(before == 0 ? ::getpwnam("nobody")->pw_uid : before), 0);
  EXPECT_EQ(pool_with("worker: {command: [cat]}").worker.value().identity.uid, ::geteuid());
  expect_errors({{in_pool("worker: {user: root}"), "f:3: pools.a.worker.user: a daemon that is not root"}});
  ASSERT_EQ(::seteuid(before), 0);
}

TEST(Metrics, Addresses) {
  for (const char* off : {"off", "False", "NO"}) EXPECT_FALSE(must(parse_metrics(off)).address);
  EXPECT_EQ(must(parse_metrics("localhost:9832")), (MetricsSpec{"127.0.0.1:9832", true}));
  EXPECT_EQ(must(parse_metrics("[::1]:9832")).address, "[::1]:9832");
  EXPECT_THAT(error_of(parse_metrics(":80")), HasSubstr("write 127.0.0.1:80"));
  for (const char* bad : {"", "on", "127.0.0.1", "127.0.0.1:0", "127.0.0.1:65536", "::1:80", "[]:80", "host:80"}) {
    EXPECT_FALSE(parse_metrics(bad)) << bad;
  }
}

}  // namespace
}  // namespace bulkhead::config
