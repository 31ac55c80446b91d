#include "common/protocol/piecewise.hpp"

#include <gtest/gtest.h>

#include "common/protocol/api.hpp"
#include "common/protocol/varlink.hpp"

namespace bulkhead::protocol {
namespace {

std::string repeated(std::string_view unit, std::size_t times) {
  std::string bytes;
  while (times-- > 0) bytes += unit;
  return bytes;
}

TEST(PiecewiseMessage, IsTheMessageThatWouldBeEncodedAtOnce) {
  const std::vector<std::string> outputs{"", "a", R"("stderr":"")", "a" + repeated("€\n", 100'000),
                                         repeated({"\0\xff", 2}, 200'001)};
  for (const std::string& stdout : outputs) {
    for (const std::string& stderr : outputs) {
      const api::Job job{.command = R"("stdout":"")"};
      const std::array attachments{Attachment{"stdout", Payload(stdout)}, Attachment{"stderr", Payload(stderr)}};
      std::string whole;
      for (PiecewiseMessage message(reply_message(api::Run::Out{job}, false), attachments); !message.is_done();) {
        const std::string piece = message.next();
        EXPECT_LT(piece.size(), 300'000);
        whole += piece;
      }
      EXPECT_TRUE(whole == reply_message(api::Run::Out{job, {stdout}, {stderr}}, false));
    }
  }
}

}  // namespace
}  // namespace bulkhead::protocol
