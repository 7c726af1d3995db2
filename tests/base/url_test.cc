#include "base/net/url.h"

#include "tests/support.h"

namespace reprofarm {
namespace {

std::string Whole(const std::optional<Url>& url) {
  return url ? url->Origin() + url->target : "(none)";
}

TEST(UrlTest, GivesOneOriginOneSpelling) {
  EXPECT_EQ(Whole(Url::Parse("HTTPS://Hub.Test:443")), "https://hub.test/");
  EXPECT_EQ(Whole(Url::Parse("http://hub.test:443?a=%2F#part")), "http://hub.test:443/?a=%2F");
  EXPECT_EQ(Whole(Url::Parse("http://me:secret@[::1]:81/a b\r\n")), "http://[::1]:81/a%20b%0D%0A");
  EXPECT_EQ(Whole(Url::Parse("http://[::1]/")), "http://[::1]/");
}

TEST(UrlTest, KeepsTheSpellingOfASignedTarget) {
  const std::string target = "/a%2Fb/%7e[1]%?x=%2b+y&z=a;b[]=%22@%";
  const Url url = Url::Parse("http://127.0.0.1.hub_1.test:81" + target).value_or(Url());
  EXPECT_EQ(Whole(url), "http://127.0.0.1.hub_1.test:81" + target);
  EXPECT_EQ(Whole(url.Follow(target)), Whole(url));
  EXPECT_EQ(Whole(url.Follow("https://10.0.0.1" + target)), "https://10.0.0.1" + target);
}

TEST(UrlTest, ReadsAPasswordWhetherItIsEscapedOrNot) {
  const Url url = Url::Parse("http://me@site:p%40[s]s:%z |@proxy.test:3128").value_or(Url());
  EXPECT_EQ(url.credentials, "me@site:p@[s]s:%z |");
  EXPECT_EQ(url.Origin(), "http://proxy.test:3128");
}

TEST(UrlTest, ReadsTheQueriesThatBrowsersSend) {
  const std::map<std::string, std::string> expected = {
      {"a[]", "x|y z+"}, {"b", "100% é=#"}, {"c", "2"}};
  EXPECT_EQ(ParseQuery("a[]=x|y+z%2B&&b=100%%20é=#&c=1&c=2&c=&d"), expected);
  EXPECT_TRUE(ParseQuery("").empty());
}

TEST(UrlTest, EscapesAndRestoresEveryByte) {
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte) bytes += static_cast<char>(byte);
  EXPECT_EQ(PercentDecode(PercentEncode(bytes)), bytes);
  EXPECT_EQ(PercentEncode("a/é ~%", "/"), "a/%C3%A9%20~%25");
  EXPECT_EQ(PercentDecode("%4%41%+%"), "%4A%+%");
}

TEST(UrlTest, RefusesWhatIsNoHttpUrl) {
  for (const char* text :
       {"", "hub.test", "file:///a", "http://", "http://a:", "http://a:65536", "http://a:99999",
        "http://a:80x", "http://[::1]x", "http://a%41/", "http://[v1.a]/", "http://[::1", "http:a",
        "//a", "http://a b/", "http://::1/"}) {
    EXPECT_EQ(Whole(Url::Parse(text)), "(none)") << text;
  }
}

TEST(UrlTest, FollowsEveryKindOfLocation) {
  const Url url = Url::Parse("https://hub.test/a/b?c=/d").value_or(Url());
  EXPECT_EQ(Whole(url.Follow("http://cdn.test/x")), "http://cdn.test/x");
  EXPECT_EQ(Whole(url.Follow("//cdn.test/x")), "https://cdn.test/x");
  EXPECT_EQ(Whole(url.Follow("/x?to=http://y")), "https://hub.test/x?to=http://y");
  EXPECT_EQ(Whole(url.Follow("x")), "https://hub.test/a/x");
  EXPECT_EQ(Whole(url.Follow("../x#y")), "https://hub.test/x");
  EXPECT_EQ(Whole(url.Follow("?x")), "https://hub.test/a/b?x");
  EXPECT_EQ(Whole(url.Follow("ftp://cdn.test/x")), "(none)");
}

}  // namespace
}  // namespace reprofarm
