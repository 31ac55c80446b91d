// The files in golden/ stand for what is on users' disks. Those in golden/first and golden/second must never be made
// anew.
#include <gmock/gmock.h>

#include "bulkheadd/store/block.hpp"
#include "bulkheadd/store/codec.hpp"
#include "bulkheadd/store/note.hpp"
#include "common/os/file.hpp"
#include "samples.hpp"

namespace bulkhead::store {
namespace {

std::string golden(std::string_view folder, std::string_view name) {
  return os::read_file(text("{}/tests/unit/store/golden/{}/{}", BULKHEAD_SOURCE_DIR, folder, name)).value();
}

template <class T>
void expect_golden(std::string_view name, T sample) {
  EXPECT_EQ(encode(decode<T>(golden("first", name)).value()), encode(sample));
  samples::add_later_fields(sample);
  const std::string whole = golden("whole", name);
  EXPECT_EQ(encode(sample), whole);
  EXPECT_EQ(encode(decode<T>(whole).value()), whole);
}

TEST(Records, APendingJobKeepsItsBytes) { expect_golden("pending", samples::pending()); }
TEST(Records, AFinishedJobKeepsItsBytes) { expect_golden("finished", samples::finished()); }
TEST(Records, ALaunchKeepsItsBytes) { expect_golden("launch", samples::launch()); }
TEST(Records, ANoteKeepsItsBytes) { expect_golden("note", samples::note()); }
TEST(Records, AnAlertKeepsItsBytes) { expect_golden("alert", samples::alert()); }
TEST(Records, TheOpenAlertsKeepTheirBytes) { expect_golden("alerts", samples::alerts()); }
TEST(Records, ThePoolsKeepTheirBytes) { expect_golden("pools", samples::pools()); }

TEST(Records, ABlockOfTheSecondSchemaIsRead) {
  StoredJob later{samples::pending(), "", samples::launch(), 2};
  later.job.record.id = 300;
  later.job.record.command = R"(make $'\xff')";
  later.job.record.links.edit().fingerprint = UINT64_MAX;
  later.job.arrived -= 1s;
  const std::vector<StoredJob> jobs{{samples::pending(), "1000/t", samples::launch(), 3}, later};

  EXPECT_THAT(Block::decode_tokens(golden("second", "tokens")).value(), testing::ElementsAre("1000/t", ""));
  Block block = Block::decode_jobs(golden("second", "jobs")).value();
  ASSERT_THAT(block.ids(), testing::ElementsAre(41, 300));
  for (std::size_t place = 0; place < jobs.size(); ++place) {
    EXPECT_EQ(encode(block.job_at(place).value()), encode(jobs[place].job));
    EXPECT_EQ(encode(block.launch_at(place).value()), encode(jobs[place].launch));
    EXPECT_EQ(block.context_at(place), jobs[place].context);
  }
}

TEST(Records, ANoteHasNoChecksum) {
  EXPECT_EQ(pack_note(unpack_note(golden("first", "note")).value()), encode(samples::note()));
}

TEST(Records, ARecordThatIsCutShortOrHasAnUnknownEnumeratorIsRefused) {
  std::string bytes = golden("whole", "finished");
  EXPECT_FALSE(decode<FinishedJob>(bytes.substr(0, bytes.size() - 1)));
  EXPECT_FALSE(decode<FinishedJob>(bytes.replace(bytes.find("timed_out"), 9, "timed_off")));
}

}  // namespace
}  // namespace bulkhead::store
