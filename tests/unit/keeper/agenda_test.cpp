#include "keeper/launch/agenda.hpp"

#include <gmock/gmock.h>

#include <list>

namespace bulkhead::keeper {
namespace {

TEST(Agenda, promise_2_MuchThatIsDueInOnePoolDoesNotGoBeforeAnother) {
  event::Loop loop;
  const auto crowded = std::make_shared<Agenda>(loop);
  std::vector<int> rung;
  std::list<Alarm> alarms;
  const Instant due = clock_now();
  for (int number = 0; number < 1000; ++number) {
    const auto work = [&rung, number] {
      for (const Instant end = clock_now() + 200us; clock_now() < end;) {
      }
      rung.push_back(number);
    };
    alarms.emplace_back(crowded, work).set(due);
  }
  Alarm other(std::make_shared<Agenda>(loop), [&] { loop.quit(); });
  other.set(due + 1us);
  loop.run();
  EXPECT_LE(rung.size(), 2);
}

TEST(Agenda, AlarmsRingInTheOrderOfTimeUnlessCancelled) {
  event::Loop loop;
  const auto agenda = std::make_shared<Agenda>(loop);
  std::string rung;
  Alarm last(agenda, [&] { loop.quit(); });
  Alarm cancelled(agenda, [&] { rung += 'c'; });
  Alarm second(agenda, [&] { rung += 'b'; });
  Alarm first(agenda, [&] { rung += 'a'; });
  const Instant now = clock_now();
  last.set(now + 3ms);
  cancelled.set(now);
  second.set(now + 2ms);
  first.set(now + 1ms);
  first.set_no_later_than(now + 1h);
  cancelled.cancel();
  loop.run();
  EXPECT_EQ(rung, "ab");
}

}  // namespace
}  // namespace bulkhead::keeper
