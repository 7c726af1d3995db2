
#include <random>

#include "base/format/printable.h"
#include "base/format/quantities.h"
#include "base/format/suggest.h"
#include "base/net/address.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

TEST(FormatTest, ReadsDurations) {
  EXPECT_EQ(ParseDuration("250ms"), 250ms);
  EXPECT_EQ(ParseDuration("1.5h"), 90min);
  EXPECT_EQ(ParseDuration("1h30m"), 90min);
  EXPECT_EQ(ParseDuration("3d"), 72h);
}

TEST(FormatTest, RefusesDurationsThatWouldNeedAGuess) {
  for (const char* text : {"", "30", "s", "-5s", "1e3s", "5 s", "1h30", "nans", "infs", "2w"}) {
    EXPECT_THAT(MessageOf(ErrorKind::kBadInput, [&] { ParseDuration(text); }),
                HasSubstr("not a duration"))
        << text;
  }
  EXPECT_THAT(MessageOf(ErrorKind::kBadInput, [] { ParseDuration("99999999999999999999d"); }),
              HasSubstr("ten years"));
}

TEST(FormatTest, AddressesSurviveARoundTrip) {
  for (const char* text : {"127.0.0.1:0", "node-7.example:65535", "[::1]:7420"}) {
    EXPECT_EQ(Address::Parse(text).Text(), text);
  }
  for (const char* text : {"", "host", ":80", "host:", "host:65536", "host:-1", "host:8o"}) {
    EXPECT_THAT(MessageOf(ErrorKind::kBadInput, [&] { Address::Parse(text); }),
                HasSubstr("HOST:PORT"))
        << text;
  }
}

TEST(FormatTest, PrintableKeepsTextAndEscapesTheRest) {
  EXPECT_EQ(Printable("größe 漢字"), "größe 漢字");
  EXPECT_EQ(Printable("a\nb\x1B[0m\xFF"), "a\\nb\\x1b[0m\\xff");
  EXPECT_EQ(Printable("ééééé", 3), "éé...");
}

TEST(FormatTest, PrintableMakesUtf8OfAnyBytesAndIsThenSettled) {
  std::mt19937 random(1);
  for (int i = 0; i < 2000; ++i) {
    std::string bytes(random() % 12, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    const std::string text = Printable(bytes);
    ASSERT_TRUE(IsUtf8(text));
    ASSERT_EQ(Printable(text), text);
  }
}

TEST(FormatTest, SuggestsACloseChoiceOrListsThemAll) {
  const std::vector<std::string> choices = {"batch", "new_tokens"};
  EXPECT_EQ(Suggest("new_token", choices), "; did you mean \"new_tokens\"?");
  EXPECT_EQ(Suggest("temperature", choices), "; the choices are batch, new_tokens");
}

TEST(FormatTest, ReadsSizesInDecimalAndBinaryUnits) {
  EXPECT_EQ(ParseBytes("4096"), 4096);
  EXPECT_EQ(ParseBytes("12GB"), 12'000'000'000);
  EXPECT_EQ(ParseBytes("1.5 GiB"), int64_t{3} << 29);
  for (const char* text : {"", "GB", "12G", "-1GB", "0", "nan", "infGB", "1e30"}) {
    EXPECT_THAT(MessageOf(ErrorKind::kBadInput, [&] { ParseBytes(text); }),
                testing::HasSubstr("is not a size"));
  }
}

}  // namespace
}  // namespace reprofarm
