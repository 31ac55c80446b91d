#include "model/item_command.hpp"

#include <gmock/gmock.h>

#include "base/text.hpp"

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
