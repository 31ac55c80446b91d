#include "common/model/item_command.hpp"

#include <gmock/gmock.h>

#include "common/base/text.hpp"

namespace bulkhead {
namespace {

using namespace std::string_view_literals;
using testing::HasSubstr;

std::string filled(const Words& command, std::string_view item, const ItemSyntax& syntax = {}) {
  return join(ItemCommand::parse(command, syntax)->fill({item, 7, 3}, 500).split(), "|");
}

// Empty if the item may run.
std::string refusal(const Words& command, std::string_view item, const ItemSyntax& syntax = {}) {
  const Result<> checked = ItemCommand::parse(command, syntax)->check(item);
  return checked ? "" : checked.error().message;
}

TEST(ItemCommand, HasTheReplacementStringsOfParallel) {
  const Words all{"{}", "{.}", "{/}", "{//}", "{/.}", "{#}"};
  EXPECT_EQ(filled(all, "a.d/b.tar.gz"), "a.d/b.tar.gz|a.d/b.tar|b.tar.gz|a.d|b.tar|7");
  EXPECT_EQ(filled(all, "a.d/b"), "a.d/b|a.d/b|b|a.d|b|7");
  EXPECT_EQ(filled(all, "b"), "b|b|b|.|b|7");
  EXPECT_EQ(filled(all, "/b/"), "/b/|/b/||/||7");
}

TEST(ItemCommand, AppendsTheItemOnlyWhereNothingIsReplaced) {
  EXPECT_EQ(filled({"echo", "{x}", "${#}", "${1/}"}, "{}"), "echo|{x}|${#}|${1/}|{}");
  EXPECT_EQ(filled({"echo", "{#}"}, "a"), "echo|7");
}

TEST(ItemCommand, RefusesWhatWouldBeTheSameForEveryItem) {
  for (const char* word : {"{1.}.bak", "{= s/a/b/ =}"}) EXPECT_FALSE(ItemCommand::parse({"cp", word})) << word;
  EXPECT_TRUE(ItemCommand::parse({"grep", "-E", "a{2}"}));
  EXPECT_FALSE(ItemCommand::parse({"mv", "{1}", "{2}"}, {.max_args = 2}));
  EXPECT_TRUE(ItemCommand::parse({"sh", "-c", "mv ${1} ${2}", "sh"}, {.max_args = 2}));
}

TEST(ItemCommand, ShowsTheSlotOnceThereIsOne) {
  EXPECT_EQ(filled({"echo", "gpu{%}"}, "a"), "echo|gpu3");
  EXPECT_EQ(ItemCommand::parse({"{%}"})->fill({"a", 1}, 100), Words{"{%}"});
}

TEST(ItemCommand, AnotherPlaceholderFreesOnlyTheBraces) {
  EXPECT_EQ(filled({"echo", "@@", "{}", "{.}", "@"}, "a.b", {.placeholder = "@@"}), "echo|a.b|{}|a|@");
  EXPECT_EQ(filled({"echo", "{}"}, "a.b", {.placeholder = "@@"}), "echo|{}|a.b");
  EXPECT_EQ(filled({"echo", "{", "{.}"}, "a.b", {.placeholder = "{"}), "echo|a.b|a");
}

TEST(ItemCommand, SeveralArgumentsAreWordsOfTheirOwnOutsideAScript) {
  EXPECT_EQ(filled({"echo", "<{.}>"}, "a.x\0\0b.y"sv, {.max_args = 3}), "echo|<a||b>");
  EXPECT_EQ(filled({"sh", "-c", "echo {}"}, "a\0b"sv, {.max_args = 2}), "sh|-c|echo a b");
  EXPECT_EQ(filled({"echo", "{}", "x{}{#}"}, "a", {.max_args = 0}), "echo|x7");
  EXPECT_EQ(filled({"echo"}, "a", {.max_args = 0}), "echo");
}

TEST(ItemCommand, FindsTheScriptHoweverTheShellIsCalled) {
  for (const Words& command : std::vector<Words>{
           {"sh", "-c", "rm {}"},
           {"/bin/bash", "-euo", "pipefail", "-c", "rm {}"},
           {"bash", "--norc", "--rcfile", "x", "-xc", "+e", "--", "rm '{}'"},
           {"env", "-i", "A=b", "dash", "-c", "rm {.}"},
           {"sudo", "-u", "me", "nice", "-n5", "timeout", "-k", "1", "5", "zsh", "-c", "rm {/}"},
           {"sh", "-c", "exec \"$@\"", "sh", "sh", "-c", "rm {}"},
           {"su", "-s", "/bin/sh", "me", "-c", "rm {}"},
           {"flock", "-w", "5", "lock", "-c", "rm {}"},
           {"flock", "lock", "sh", "-ec", "rm {}"},
           {"sh", "-c", "{.}"},
       }) {
    EXPECT_THAT(refusal(command, "a;b"), HasSubstr("';' would be code")) << shell_words(command, 100);
    EXPECT_EQ(refusal(command, "./é_1,2+x@y:z=%#~.txt"), "");
  }
}

TEST(ItemCommand, LetsThroughWhatNoShellReadsAsCode) {
  for (const Words& command : std::vector<Words>{
           {"sh", "-c", "rm \"$1\"", "sh", "{}"},
           {"sh", "-c", "rm \"$0\""},
           {"sh", "script", "-c", "x{}"},
           {"sh", "-c", "echo {#} {%} {/}"},
           {"sh", "-c", "{}"},
           {"sh", "-c"},
           {"flock", "lock", "grep", "-c", "x{}"},
           {"echo", "sh", "-c", "x{}"},
       }) {
    EXPECT_EQ(refusal(command, "a; b/c"), "") << shell_words(command, 100);
  }
}

TEST(ItemCommand, KnowsEveryMetacharacterAndShowsTheSafeForm) {
  for (const char letter : " \t\n\r!\"$&'()*;<>?[\\]^`{|}"sv) {
    EXPECT_NE(refusal({"sh", "-c", "rm {}"}, text("a{}b", letter)), "") << letter;
  }
  EXPECT_THAT(refusal({"bash", "-c", "rm {.}"}, "~a"), HasSubstr(R"(bash -c '... "$1" ...' bash {.})"));
  EXPECT_THAT(refusal({"sh", "-c", "rm %"}, "a\0#b"sv, {"%", 2}), HasSubstr(R"(sh -c '... "$@" ...' sh %)"));
}

TEST(ItemCommand, FindsTheCodeOfOtherInterpreters) {
  for (const Words& command : std::vector<Words>{
           {"python3", "-c", "print('{}')"},
           {"/usr/bin/python3.11", "-W", "ignore", "-uBc", "print('{}')"},
           {"sudo", "-u", "me", "timeout", "5", "python", "-cprint('{}')"},
           {"perl", "-i.bak", "-MJSON", "-I", "lib", "-lane", "1;", "-e", "print '{}'"},
           {"ruby", "-r", "json", "-ne", "puts '{}'"},
           {"node", "--require", "x", "--eval=f('{}')"},
           {"nodejs", "-pe", "f('{}')"},
           {"deno", "eval", "f('{}')"},
           {"php8.2", "-d", "a=b", "-r", "echo '{}';"},
           {"lua5.4", "-e", "print('{}')"},
           {"Rscript", "--vanilla", "-e", "f('{}')"},
           {"awk", "-F", ":", "-v", "a=b", "/{}/", "file"},
           {"gawk", "-f", "lib", "--source", "/{}/"},
           {"sed", "-i", "s/a/{}/", "file"},
           {"jq", "--arg", "a", "b", "-r", ".{}"},
           {"psql", "db", "-c", "select '{}'"},
           {"sqlite3", "db", "select '{}'"},
           {"ssh", "-p", "22", "host", "rm", "-f", "{}"},
           {"ssh", "host", "rm"},
           {"sudo", "-u", "mysql", "bash", "-ec", "rm {}"},
       }) {
    EXPECT_THAT(refusal(command, "it's"), HasSubstr("would be code")) << shell_words(command, 100);
    EXPECT_EQ(refusal(command, "a_1.txt"), "");
    EXPECT_EQ(refusal(command, "it's", {.allows_code = true}), "");
  }
}

TEST(ItemCommand, LetsThroughWhatOtherInterpretersTakeAsData) {
  for (const Words& command : std::vector<Words>{
           {"python3", "-c", "import sys", "{}"},
           {"python3", "-c", "{}"},
           {"python3", "-u", "script.py", "-c", "x{}"},
           {"python3", "-m", "tool", "-c", "x{}"},
           {"perl", "-pi", "-e", "s/a/b/", "x{}"},
           {"awk", "-v", "a={}", "1", "x{}"},
           {"awk", "-f", "script", "x{}"},
           {"sed", "-n", "-e", "p", "x{}"},
           {"jq", "--arg", "item", "{}", "$item", "x{}"},
           {"ssh", "{}", "uptime"},
           {"ssh", "host"},
       }) {
    EXPECT_EQ(refusal(command, "it's"), "") << shell_words(command, 100);
  }
}

TEST(ItemCommand, KnowsWhatElseIsCodeInALanguage) {
  EXPECT_EQ(refusal({"python3", "-c", "open('{}')"}, "a b/c@d"), "");
  EXPECT_NE(refusal({"python3", "-c", "open('{}'); system('rm {}')"}, "a b"), "");
  EXPECT_NE(refusal({"perl", "-e", R"(print "{}")"}, "me@host"), "");
  EXPECT_NE(refusal({"sed", "s/a/{}/"}, "b/e"), "");
  EXPECT_EQ(refusal({"sed", "s|a|{}|"}, "b/e"), "");
}

TEST(ItemCommand, TellsOperatorsFromText) {
  const auto operators = [](const Words& command) { return find_shell_operators(command.split(), "{}").size(); };
  for (const char* word :
       {"|",    "||",  "|&",    "&",    "&&",      ";",           "<",   ">",    ">>",      "<<<", "2>",
        "2>&1", ">&2", "&>log", ">out", ">{}.out", "2>/dev/null", "<{}", "| wc", "; rm {}", "{};", "{}>out"}) {
    EXPECT_EQ(operators({"cat", word}), 1) << word;
  }
  for (const char* word : {"<{}>", "|{}|", "a>b", "800x600>", "-d;", "{}&x=1", "(", "2", ""}) {
    EXPECT_EQ(operators({"cat", word}), 0) << word;
  }
  EXPECT_EQ(operators({"find", "-exec", "ls", ";", ";"}), 1);
  EXPECT_EQ(operators({"cut", "-d", ";", "-f1", "{}"}), 0);
  EXPECT_EQ(operators({"nice", "grep", "-c", ">", "{}"}), 0);
  EXPECT_EQ(operators({"grep", "-c", ">", "{}", ">", "out"}), 1);
  EXPECT_EQ(operators({"ls", "-d", ">", "out"}), 1);
  EXPECT_EQ(operators({"sh", "-c", ">{}"}), 0);
  EXPECT_EQ(operators({"ssh", "host", "ls", "|", "wc"}), 0);
}

TEST(ItemCommand, StopsJustPastTheLimit) {
  std::string many;
  for (int count = 0; count < 60'000; ++count) many += "{}";
  EXPECT_EQ(filled({many}, std::string(100'000, 'x')).size(), 501);
}

TEST(ItemCommand, KnowsWhetherTheProgramDependsOnTheItem) {
  EXPECT_TRUE(ItemCommand::parse({"gzip"})->has_fixed_program());
  EXPECT_TRUE(ItemCommand::parse({"gzip", "{}"})->has_fixed_program());
  EXPECT_FALSE(ItemCommand::parse({"./{/}", "x"})->has_fixed_program());
}

}  // namespace
}  // namespace bulkhead
