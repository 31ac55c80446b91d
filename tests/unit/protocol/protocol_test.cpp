#include <gmock/gmock.h>

#include "common/base/packed.hpp"
#include "common/protocol/api.hpp"
#include "common/protocol/base64.hpp"
#include "common/protocol/varlink.hpp"
#include "common/protocol/worker_protocol.hpp"

namespace bulkhead::protocol {
namespace {

using testing::HasSubstr;

std::string every_byte(int first) {
  std::string bytes;
  for (int byte = first; byte < 256; ++byte) bytes += static_cast<char>(byte);
  return bytes;
}

TEST(Json, StopsAtItsDepth) {
  EXPECT_TRUE(Document::parse(std::string(32, '[') + std::string(32, ']')));
  EXPECT_THAT(Document::parse(std::string(1'000'000, '[')).error().message, HasSubstr("32 deep"));
}

TEST(Json, FindsAMemberPastNestedOnes) {
  const auto document = Document::parse(
      "\xef\xbb\xbf"
      R"({"a": [{"b": 1}, []], "b": "\ud83d\ude00\n", "c": null, "d": -2.5e-1})");
  const Json& root = document->root();
  EXPECT_EQ(*root.find("b")->as<std::string_view>(), "😀\n");
  EXPECT_EQ(root.find("c"), nullptr);
  EXPECT_EQ(*root.find("d")->as<double>(), -0.25);
}

TEST(Json, NamesWhatIsWrong) {
  const std::vector<std::pair<std::string, const char*>> cases = {
      {"", "byte 1"},
      {R"({"a" 1})", "byte 6: Missing a colon"},
      {"{} {}", "byte 4"},
      {std::string("{}\0{}", 5), "byte 3: it is NUL"},
      {"[\"\xff\"]", "not valid UTF-8"},
      {R"({"\udc80": 1})", "not valid UTF-8"},
      {"0.00000000000000000000000001e-2147483639", "out of range"},
  };
  for (const auto& [source, problem] : cases) EXPECT_THAT(Document::parse(source).error().message, HasSubstr(problem));
}

TEST(Json, WritesNoControlCharacterAndOnlyUtf8) {
  std::string out;
  write_string(out, "\x1b\x7f\xc2\x9b\xff\"é");
  EXPECT_EQ(out, R"("\u001b\u007f\u009b\ufffd\"é")");
}

TEST(Varlink, ARequestKeepsEveryByte) {
  api::Run::In sent;
  sent.argv = {"cat", every_byte(1), ""};
  sent.stdin.data = every_byte(0);
  sent.timeout = 1500001us;
  const auto received = from_json<api::Run::In>(Request::parse(request_message<api::Run>(sent))->parameters());
  EXPECT_EQ(received->argv, sent.argv);
  EXPECT_EQ(received->stdin, sent.stdin);
  EXPECT_EQ(received->timeout, sent.timeout);
}

TEST(Varlink, ARequestCarriesOnlyWhatWasAskedFor) {
  api::Run::In sent;
  EXPECT_THAT(request_message<api::Run>(sent), HasSubstr(R"("parameters":{})"));
  sent.attach = true;
  sent.priority = 0;
  sent.use = {{"gpu", 1}};
  EXPECT_THAT(request_message<api::Run>(sent),
              HasSubstr(R"("parameters":{"priority":0,"use":[{"resource":"gpu","count":1}],"attach":true})"));
}

// A flag that is false is not sent, so none may be true by default.
TEST(Varlink, NoFlagOfARequestIsSetByDefault) {
  const auto check = []<class Method>(const Method&) {
    EXPECT_THAT(to_json(typename Method::In()), testing::Not(HasSubstr(":true"))) << Method::kName;
  };
  std::apply([&](const auto&... methods) { (check(methods), ...); }, api::Methods());
}

TEST(Varlink, NumbersNeverWrap) {
  for (const char* id : {"-1", "1.5", "18446744073709551617", "1e400", "\"1\""}) {
    const auto json = Document::parse(text(R"({{"id":{}}})", id));
    EXPECT_FALSE(json && from_json<api::OneJob>(json->root())) << id;
  }
}

struct Older {
  int kept = 0;
  BULKHEAD_FIELDS(kept)
};

struct Newer {
  std::string added = "default";
  int kept = 0;
  BULKHEAD_FIELDS(added, kept)
};

TEST(Packed, RecordsMayGainFields) {
  EXPECT_EQ(packed::unpack<Older>(packed::pack(Newer{"new", 7}))->kept, 7);
  EXPECT_EQ(packed::unpack<Newer>(packed::pack(Older{7}))->added, "default");
}

TEST(Packed, ASealedRecordShowsAnyDamage) {
  const std::string sealed = packed::pack_sealed(Newer{"new", 7});
  for (std::size_t place = 0; place < sealed.size(); ++place) {
    std::string flipped = sealed;
    flipped[place] ^= 1;
    EXPECT_FALSE(packed::unpack_sealed<Newer>(flipped));
    EXPECT_FALSE(packed::unpack_sealed<Newer>(sealed.substr(0, place)));
  }
}

TEST(WorkerProtocol, ReadsAnswersAndNamesWhatIsNone) {
  EXPECT_EQ(parse_answer(R"({"output_base64": "/w==", "exit_code": 3})", Dialect::plain)->output, "\xff");
  EXPECT_EQ(parse_answer(R"({"output": "a"})", Dialect::plain)->exit_code, 0);
  for (const char* line : {"", "hello", "[]", "{}", R"({"output": 1})", R"({"output": "", "exit_code": 256})"}) {
    EXPECT_FALSE(parse_answer(line, Dialect::plain)) << line;
  }
}

TEST(WorkerProtocol, OnlyAWorkerThatHasGreetedNamesItsCallAndSendsPayloads) {
  EXPECT_TRUE(is_greeting(R"({"payloads": true})"));
  EXPECT_FALSE(is_greeting(R"({"payloads": true, "output": ""})"));
  EXPECT_FALSE(parse_answer(R"({"output": "", "id": "its own", "output_size": 9})", Dialect::plain)->output_size);
  EXPECT_EQ(parse_answer(R"({"id": 7, "output_size": 1073741824})", Dialect::payloads)->call, 7);
  for (const char* line : {R"({"output": "a"})", R"({"id": 7, "output_size": 1073741825})",
                           R"({"id": 7, "output_size": -1})", R"({"id": 7, "output_size": 1, "output": "a"})"}) {
    EXPECT_FALSE(parse_answer(line, Dialect::payloads)) << line;
  }
}

}  // namespace
}  // namespace bulkhead::protocol
