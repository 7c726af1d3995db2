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

TEST(UrlTest, RefusesWhatIsNoHttpUrl) {
  for (const char* text : {"", "hub.test", "file:///a", "http://", "http://a:", "http://a:65536",
                           "http://a b/", "http://::1/"}) {
    EXPECT_EQ(Whole(Url::Parse(text)), "(none)") << text;
  }
}

TEST(UrlTest, FollowsEveryKindOfLocation) {
  const Url url = Url::Parse("https://hub.test/a/b?c=/d").value_or(Url());
  EXPECT_EQ(Whole(url.Follow("http://cdn.test/x")), "http://cdn.test/x");
  EXPECT_EQ(Whole(url.Follow("//cdn.test/x")), "https://cdn.test/x");
  EXPECT_EQ(Whole(url.Follow("/x?to=http://y")), "https://hub.test/x?to=http://y");
  EXPECT_EQ(Whole(url.Follow("x")), "https://hub.test/a/x");
  EXPECT_EQ(Whole(url.Follow("?x")), "https://hub.test/a/b?x");
  EXPECT_EQ(Whole(url.Follow("ftp://cdn.test/x")), "(none)");
}

}  // namespace
}  // namespace reprofarm
