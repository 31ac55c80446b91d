#include <unistd.h>

#include <fstream>

#include "configure.hpp"

namespace bulkhead::config {
namespace {

TEST(Yaml, ReadsFilesAsPeopleSaveThem) {
  const std::string clean = "pools:\n  a:\n    queue: 7\n";
  std::string little = "\xff\xfe";
  std::string big = "\xfe\xff";
  for (const char letter : clean) {
    little += {letter, '\0'};
    big += {'\0', letter};
  }
  for (const std::string& yaml :
       {little, big, "\ufeff" + clean, "---\n" + clean + "...\n", "# caf\xe9 \u201cit's\u00a0\n" + clean,
        "pools:\r\n  a:\r\n    queue: '7'\r\n"s, "pools:\r  a:\r    queue: 7"s, "pools: {a: {queue: !!int 7,},}"s,
        "{\n\t\"pools\": {\n\t\t\"a\": {\"queue\": 7}\n\t}\n}"s, clean + "\t\n\t# a note\n",
        "pools:\n  a:\n    queue:\t7\t# a note\n"s}) {
    EXPECT_EQ(must(configure(yaml)).pools.at(0).queue, 7) << printable(yaml);
  }
}

TEST(Yaml, KeepsWordsAsWritten) {
  const Words command = settings_with(
                            "on_alert:\n- \"a \\\"b\n  c\"\n- 'it''s'\n- it's\n- |\n  \"x\n  \ty\n"
                            "- '\u201c\u00a0'\n- don\u2019t")
                            .on_alert;
  EXPECT_EQ(command, (Words{"a \"b c", "it's", "it's", "\"x\n\ty\n", "\u201c\u00a0", "don\u2019t"}));
}

TEST(Yaml, MergesAnchors) {
  const Config config = must(configure(R"(x-unused: 1
defaults: &defaults {queue: 1, timeout: &brief 1s}
templates:
  big: &big {<<: *defaults, queue: 2, pids: 9}
pools:
  a: *defaults
  b: {queue: 3, <<: *big, timeout: none, kill_grace: *brief}
  c: {<<: [*defaults, *big]}
)"));
  EXPECT_EQ(config.pools.at(0).queue, 1);
  EXPECT_EQ(config.pools.at(1).queue, 3);
  EXPECT_EQ(config.pools.at(1).timeout, std::nullopt);
  EXPECT_EQ(config.pools.at(1).kill_grace, 1s);
  EXPECT_EQ(config.pools.at(2).queue, 1);
  EXPECT_EQ(config.pools.at(2).limits.pids, 9);
  expect_errors({
      {at_top("defaults: &unused {}"), "f:2: defaults: unknown key"},
      {"histroy: {age: &a 1d}\npools: {a: {timeout: *a}}", "f:1: histroy: unknown key; did you mean 'history'?"},
      {"x-a: &a\n  queue: many\npools: {a: {<<: *a}}", "f:2: pools.a.queue: 'many'"},
      {in_pool("<<: 5"), "f:3: pools.a.<<: only keys with values can be merged"},
      {in_pool("<<: *absent"), "f:3: this alias has no anchor"},
      {"pools: &a\n  b: *a", "f:2: pools.b: this alias is inside"},
  });
}

TEST(Yaml, NamesTheCauseOfASlip) {
  expect_errors({
      {in_pool("queue: 1\n    queue: 2"), "f:4: pools.a.queue: duplicate key, on line 3 and again on line 4"},
      {"pools:\n  a:\n  'a':", "f:3: pools.a: duplicate key"},
      {in_pool("timeout: \"5s\n    queue: 1"), "f:3: pools.a.timeout: a quote opens"},
      {in_pool("timeout: &a '5s\n    queue: 1"), "f:3: pools.a.timeout: a quote opens"},
      {"pools: {a: }\nsocket: \"/a\nstate_dir: /b\"\n", "f:2: socket: a quote opens"},
      {"pools: {a: }\nsocket: '/a\n\nstate_dir: /b", "f:2: a quote opens"},
      {in_pool("queue: 1\n    timeout: \"5s\n\n    kill_grace: \"1s\""), "f:4: pools.a.timeout: a quote opens"},
      {at_top("on_alert: [a, b\n\n"), "f:2: a bracket that opens on this line"},
      {at_top("---\npools: {b: }"), "f:2: a second YAML document"},
      {"```yaml\npools: {a: }\n```", "f:1: this is a Markdown code fence"},
      {",", "f:1: a stray comma"},
      {"{pools: {a: }},", "f:1: a stray comma"},
      {"pools:\n  a: {},\n  b: {}", "f:2: a stray comma"},
      {"pools: {a: {},, b: {}}", "f:1: a stray comma"},
      {"pools:\n\ta:\n\t\tqueue: 1", "f:2: pools: a tab indents"},
      {in_pool("queue: 1\n\tpids: 2"), "f:4: a tab indents"},
      {"pools:\n\u00a0\u00a0a: {}", "f:2: this line has a non-breaking space"},
      {in_pool("queue:\u00a01\n    pids: 2"), "f:3: this line has a non-breaking space"},
      {at_top("on_alert: [\u201cnotify\u201d]"), "f:2: on_alert: this line has a curly quote"},
      {in_pool("cpus: 2\u20133"), "f:3: pools.a.cpus: this line has a long dash"},
      {at_top("metrics: [::1]:9832"), "f:2: an IPv6 address needs quotes, as in \"[::1]:9832\""},
      {at_top("socket: !env SOCKET"), "f:2: socket: the tag '!env' is not supported"},
      {at_top("socket: /caf\xe9"), "f:2: socket: '/caf\\xe9' is not UTF-8"},
      {at_top("\x04"), "f:2: the control character '\\x04'"},
      {"\xff\xfep", "f:1: the file starts as UTF-16"},
      {"pools:\n    a: {}\n  b: {}", "f:3: this is not YAML"},
  });
}

TEST(Yaml, IsBounded) {
  std::string bomb = "x-0: &a0 [a]\n";
  for (int level = 1; level < 64; ++level) bomb += text("x-{0}: &a{0} [*a{1}, *a{1}]\n", level, level - 1);
  EXPECT_THAT(error_of(configure(bomb)), HasSubstr("too many values"));
  EXPECT_THAT(error_of(configure(repeat("[", 10'000))), HasSubstr("nested more than 32 deep"));
  EXPECT_THAT(error_of(configure(repeat("- ", 10'000))), HasSubstr("nested more than 32 deep"));
  EXPECT_THAT(error_of(configure(at_top(repeat("#", 1 << 20)))), HasSubstr("larger than 1M"));
}

TEST(Load, SaysWhyAFileCannotBeRead) {
  EXPECT_EQ(error_of(Draft::load("/")), "/: cannot read the configuration: Is a directory");
  EXPECT_EQ(Draft::load("/no/such/file").error().number, ENOENT);
  EXPECT_THAT(error_of(Draft::load("/dev/zero")), HasSubstr("larger than 1M"));
}

TEST(Load, TheEmbeddedAndTheInstalledFileStartOnOneCpu) {
  const Config embedded = must(Draft::embedded().place(machine(1)));
  const Config installed = must(must(Draft::load(BULKHEAD_SOURCE_DIR "/etc/bulkhead.yaml")).place(machine(1)));
  EXPECT_FALSE(embedded.settings.isolation_required);
  EXPECT_TRUE(installed.settings.isolation_required);
  for (const Config& config : {embedded, installed}) {
    ASSERT_EQ(config.pools.size(), 1);
    EXPECT_EQ(config.settings.default_pool, "default");
    EXPECT_EQ(config.pools[0].limits, Limits{.cpus = CpuSet({0})});
  }
}

TEST(Load, TheInstalledExamplesWorkOnceUncommented) {
  std::ifstream file(BULKHEAD_SOURCE_DIR "/etc/bulkhead.yaml");
  std::string yaml;
  for (std::string line; std::getline(file, line); yaml += line + '\n') {
    const std::string_view content = trim(line);
    const bool prose = content.starts_with("# ") && !content.starts_with("#  ");
    if (content.starts_with('#') && !prose) line.erase(line.find('#'), 1);
    // This machine may lack the accounts.
    for (const std::string_view name : {"www-data", "video"}) {
      if (const auto at = line.find(name); at != line.npos) line.replace(at, name.size(), text("{}", ::geteuid()));
    }
  }
  EXPECT_EQ(must(configure(yaml)).pools.size(), 5);
}

}  // namespace
}  // namespace bulkhead::config
