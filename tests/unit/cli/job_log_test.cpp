#include "cli/batch/job_log.hpp"

#include <gmock/gmock.h>

#include "common/base/text.hpp"

namespace bulkhead::client {
namespace {

constexpr std::string_view kHeading = "Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand\n";

std::string log_line(std::uint64_t number, int exit_value = 0, int signal = 0) {
  return LogEntry{.number = number, .exit_value = exit_value, .signal = signal, .command = "echo 'a\tb\nc'"}.line();
}

// The numbers up to 20 that are done, or the error. The log comes a byte at a time.
std::string done_in(std::string_view log, Resume resume = Resume::unfinished) {
  LoggedItems logged(resume);
  for (std::size_t place = 0; place <= log.size(); ++place) {
    const Result<> read = place < log.size() ? logged.add(log.substr(place, 1)) : logged.end();
    if (!read) return read.error().message;
  }
  std::vector<int> done;
  for (int number = 1; number <= 20; ++number) {
    if (logged.is_done(number)) done.push_back(number);
  }
  return join(done, " ");
}

TEST(JobLog, QuotesAsParallelDoes) {
  EXPECT_EQ(quote_as_parallel({"a+b/c", "", "a=b", "'", "'x'", "a''b"}),
            R"(a+b/c '' 'a=b' "'" "'"'x'"'" 'a'"'"''"'"'b')");
}

TEST(JobLog, AnItemThatEverSucceededIsNotAFailure) {
  const std::string log = text("{}{}{}{}{}{}{}", kHeading, log_line(4, 0, 9), log_line(1), log_line(1, 3),
                               log_line(2, -1, 15), log_line(2), log_line(5, 1));
  EXPECT_EQ(done_in(log), "1 2 4 5");
  EXPECT_EQ(done_in(log, Resume::failed_too), "1 2");
}

TEST(JobLog, KeepsOnlyTheCommandsOfFailuresAndOfTheEndsOfRunsInAnyOrder) {
  std::vector<std::uint64_t> order{1, 2, 3, 4, 6, 7};
  do {
    LoggedItems logged(Resume::failed_too);
    for (const std::uint64_t number : order) ASSERT_TRUE(logged.add(log_line(number, number == 3 ? 1 : 0)));
    std::vector<int> kept;
    std::vector<int> done;
    for (int number = 0; number <= 8; ++number) {
      if (logged.command_of(number) != nullptr) kept.push_back(number);
      if (logged.is_done(number)) done.push_back(number);
    }
    ASSERT_EQ(join(kept, " "), "3 4 7") << join(order, " ");
    ASSERT_EQ(join(done, " "), "1 2 4 6 7") << join(order, " ");
    ASSERT_EQ(logged.done_count(), 5);
  } while (std::ranges::next_permutation(order).found);
}

TEST(JobLog, ReadsRightWhereverItWasCut) {
  const std::string log = text("{}{}{}", kHeading, log_line(2), log_line(13));
  for (std::size_t size = 0; size <= log.size(); ++size) {
    const char* expected = size >= log.rfind("echo") ? "2 13" : size >= log.find("echo") ? "2" : "";
    EXPECT_EQ(done_in(log.substr(0, size)), expected) << size;
  }
  EXPECT_EQ(done_in(log + std::string(5000, '\0')), "2 13");
}

TEST(JobLog, WhatIsNoLogIsNamed) {
  using testing::HasSubstr;
  EXPECT_THAT(done_in("my notes"), HasSubstr("heading"));
  EXPECT_THAT(done_in("12"), HasSubstr("heading"));
  EXPECT_THAT(done_in("\xff\xfeS"), HasSubstr("UTF-16"));
  EXPECT_THAT(done_in(text("{}\r{}", trim(kHeading), trim(log_line(1)))), HasSubstr("bare CR"));
  EXPECT_THAT(done_in(text("{}2\t:\t17.0{}", kHeading, log_line(3))), HasSubstr("line 2 has ':' for JobRuntime"));
}

}  // namespace
}  // namespace bulkhead::client
