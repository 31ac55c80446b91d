#include <gtest/gtest.h>

#include <array>

#include "common/base/options.hpp"
#include "common/base/packed.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace bulkhead {
namespace {

TEST(Units, Integers) {
  EXPECT_EQ(parse_integer("-010"), -10);
  for (const char* bad : {"", "1x", " 1", "-1", "256"}) EXPECT_FALSE(parse_integer<std::uint8_t>(bad)) << bad;
}

TEST(Units, Durations) {
  EXPECT_EQ(parse_duration("1.5").value(), 1500ms);
  EXPECT_EQ(parse_duration("500ms").value(), 500ms);
  EXPECT_EQ(parse_duration(" 1h 30 min ").value(), 90min);
  EXPECT_EQ(parse_duration("1m30s").value(), 90s);
  for (const char* bad : {"", "s", ".", "-1s", "1 500", "1,5s", "1.5.0", "1:30", "1e3", "nan", "5x", "101y"}) {
    EXPECT_FALSE(parse_duration(bad)) << bad;
  }
}

TEST(Units, Sizes) {
  EXPECT_EQ(parse_size("4096").value(), 4096);
  EXPECT_EQ(parse_size("512m").value(), 512 << 20);
  EXPECT_EQ(parse_size("1.5 GiB").value(), 3U << 29U);
  for (const char* bad : {"", "G", "-1", "1,5G", "1 024M", "50%", "2000P"}) EXPECT_FALSE(parse_size(bad)) << bad;
}

TEST(Units, AreRoundedForReading) {
  EXPECT_EQ(format_duration(0s), "0s");
  EXPECT_EQ(format_duration(250ms), "250ms");
  EXPECT_EQ(format_duration(999'999us), "1s");
  EXPECT_EQ(format_duration(59'999ms), "1min");
  EXPECT_EQ(format_duration(125s), "2min 5s");
  EXPECT_EQ(format_duration(25h), "1d 1h");
  EXPECT_EQ(format_size(1023), "1023B");
  EXPECT_EQ(format_size(1536), "1.5K");
  EXPECT_EQ(format_size((1 << 20) - 1), "1M");
  EXPECT_EQ(format_size(UINT64_MAX), "16E");
}

TEST(Text, Pieces) {
  EXPECT_EQ(trim(" \ta b\r\n"), "a b");
  EXPECT_EQ(join(split(",a,,b,", ','), "+"), "a+b");
  EXPECT_EQ(count_of(1, "job") + ", " + count_of(0, "job"), "1 job, 0 jobs");
  EXPECT_EQ(shorten("a\u00e9\u00e9\u00e9", 5), "a...");
  EXPECT_EQ(checksum("a"), 0xaf63dc4c8601ec8c);
}

TEST(Text, KnowsUtf8) {
  EXPECT_TRUE(is_utf8("a\u00e9\u20ac\U0001f600"));
  for (const char* bad : {"\x80", "\xc3", "\xc0\x80", "\xe0\x80\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80"}) {
    EXPECT_FALSE(is_utf8(bad)) << printable(bad);
  }
}

TEST(Text, MakesBytesHarmless) {
  EXPECT_EQ(printable("\u00e9\x1b\n\xff\u009b\u2028"), "\u00e9\\x1b\\n\\xff\\xc2\\x9b\\xe2\\x80\\xa8");
  EXPECT_EQ(in_quotes(std::string(999, 'a')).size(), 202);
  EXPECT_EQ(shell_words({"ls", "", "a b", "it's\n"}, 99), R"(ls '' 'a b' $'it\'s\n')");
  EXPECT_EQ(shell_words({"echo", "abcdefgh"}, 10), "echo ab...");
}

TEST(Text, SuggestsOnlyWhatIsClose) {
  constexpr std::array<std::string_view, 2> kKnown{"queue", "timeout"};
  EXPECT_EQ(suggestion("Qeuue", kKnown), "; did you mean 'queue'?");
  EXPECT_EQ(suggestion("time_out", kKnown), "; did you mean 'timeout'?");
  EXPECT_EQ(suggestion("memory", kKnown), "");
}

BULKHEAD_ENUM(Colour, red, green)

struct Older {
  int number = 0;

  BULKHEAD_FIELDS(number)
};

struct Newer {
  std::vector<std::string> words;
  int number = 0;
  Colour colour = Colour::red;
  std::optional<Duration> limit;

  bool operator==(const Newer&) const = default;
  BULKHEAD_FIELDS(words, number, colour, limit)
};

TEST(Packed, CarriesAnyBytes) {
  const Newer record{{"", std::string("\0\xff", 2)}, -5, Colour::green, 3s};
  EXPECT_EQ(packed::unpack<Newer>(packed::pack(record)), record);
}

TEST(Packed, LetsARecordGainFields) {
  EXPECT_EQ(packed::unpack<Older>(packed::pack(Newer{{"a"}, 7})).value().number, 7);
  EXPECT_EQ(packed::unpack<Newer>(packed::pack(Older{7})), Newer{.number = 7});
}

TEST(Packed, RefusesDamage) {
  const std::string whole = packed::pack(Older{7});
  for (std::size_t size = 1; size < whole.size(); ++size) EXPECT_FALSE(packed::unpack<Older>(whole.substr(0, size)));
  std::string renamed = packed::pack(Newer{});
  EXPECT_FALSE(packed::unpack<Newer>(renamed.replace(renamed.find("red"), 3, "tan")));
}

constexpr auto kOptions = std::to_array<Option>({{"pool", 'p', "POOL", "where"}, {"json", 0, nullptr, "how"}});

// What was understood, or the error.
std::string understood(std::string_view line, OptionPlace place = OptionPlace::anywhere) {
  Words words{"program"};
  for (const std::string_view word : split(line, ' ')) words.add(word);
  std::vector<char*> pointers;
  for (const std::string_view word : words.split())
    pointers.push_back(&words.joined[word.data() - words.joined.data()]);
  const Result<Arguments> arguments = Arguments::parse(pointers, kOptions, place);
  if (!arguments) return arguments.error().message;
  return text("{}|{}|{}", join(arguments->all("pool"), ","), arguments->has("json"), join(arguments->operands(), ","));
}

TEST(Options, AreToldFromOperands) {
  EXPECT_EQ(understood("-pa x --pool=b --json y"), "a,b|true|x,y");
  EXPECT_EQ(understood("-- --json"), "|false|--json");
  EXPECT_EQ(understood("-p a ls --json", OptionPlace::before_operands), "a|false|ls,--json");
  EXPECT_NE(describe_options(kOptions).find("-p, --pool POOL"), std::string::npos);
}

TEST(Options, MistakesAreNamed) {
  EXPECT_EQ(understood("--pol=a"), "unknown option '--pol=a'; did you mean '--pool'?");
  EXPECT_EQ(understood("--poke"), "unknown option '--poke'");
  EXPECT_EQ(understood("-x"), "unknown option '-x'");
  EXPECT_EQ(understood("-p"), "--pool needs a value: POOL");
  EXPECT_EQ(understood("--json=1"), "--json takes no value");
}

}  // namespace
}  // namespace bulkhead
