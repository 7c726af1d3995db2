#include "model/hub/hub.h"

#include <atomic>
#include <cstdlib>

#include "base/format/hex.h"
#include "dashboard/http_server.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

TEST(HubNameTest, ReadsARepositoryAndARevision) {
  for (const char* text : {"gpt2", "org/Llama-3.2_1B", "org/name@v1.0", "org/name@refs/pr/7"}) {
    EXPECT_EQ(HubName::Parse(text).value_or(HubName()).Text(), text);
  }
  EXPECT_EQ(HubName::Parse("org/name").value_or(HubName{.revision = ""}).revision, "main");
  EXPECT_EQ(HubName::Parse("org/name@a/b").value_or(HubName()).revision, "a/b");
}

TEST(HubNameTest, RefusesWhatIsNoHubName) {
  for (const char* text :
       {"", "/models/llama", "./llama", "../llama", "a/b/c", "a/", "a--b", "a b", "seeded:tiny",
        "a/b.git", "a/b@", "a/b@..", "a/b@../c", "a/b@/c", "@c"}) {
    EXPECT_FALSE(HubName::Parse(text).has_value()) << text;
  }
  EXPECT_THAT(MessageOf(ErrorKind::kBadInput, [] { Pull({.repository = "../a"}, {}); }),
              HasSubstr("not a hub name"));
}

// The scope without weights, which no flag of `pull` chooses.
class PullScopeTest : public testing::Test {
 protected:
  void SetUp() override {
    server.Serve([this](const HttpRequest& request) { return Answer(request.target); });
    Set("HF_ENDPOINT", Cat("http://", server.address().Text()));
    Set("HF_HUB_OFFLINE", "0");
    Set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1");
    Set("XDG_CACHE_HOME", folder.path());
    Set("no_proxy", "*");
  }

  void TearDown() override {
    for (const auto& [name, value] : saved) {
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
    }
  }

  void Set(const char* name, const std::string& value) {
    const char* before = std::getenv(name);
    saved[name] = before == nullptr ? std::nullopt : std::optional<std::string>(before);
    setenv(name, value.c_str(), 1);
  }

  // Only the large shard is in LFS.
  HttpResponse Answer(const Path& path) const {
    const auto file = files.find(path.filename());
    if (file == files.end()) return {.status = 404};
    const std::string& contents = file->second;
    Hasher hasher = contents == "large" ? Sha256() : Hasher::ForGitBlob(std::ssize(contents));
    return {.status = 200,
            .headers = {{"ETag", Hex(hasher.Add(contents).Finish())},
                        {"X-Repo-Commit", std::string(40, commit_digit)}},
            .body = contents};
  }

  PulledModel PullWith(PullScope scope) const {
    return Pull({.repository = "org/name"}, {.cache = folder.path(), .scope = scope});
  }

  std::string Ref() const { return ReadFile(folder.path() / "models--org--name/refs/main", 100); }

  const std::map<std::string, std::string> files = {
      {"config.json", "{}"},
      {"model.safetensors.index.json",
       R"({"weight_map": {"x": "a.safetensors", "y": "b.safetensors"}})"},
      {"a.safetensors", "large"},
      {"b.safetensors", "small"}};
  std::atomic<char> commit_digit = 'a';
  std::map<std::string, std::optional<std::string>> saved;
  TemporaryFolder folder;
  HttpServer server{{.host = "127.0.0.1"}};
};

TEST_F(PullScopeTest, GivesTheSameHashesWithAndWithoutTheWeights) {
  const PulledModel light = PullWith(PullScope::kWithoutWeights);
  EXPECT_THAT(light.weight_hashes, ElementsAre(Pair("a.safetensors", Sha256::Of("large")),
                                               Pair("b.safetensors", Sha256::Of("small"))));
  EXPECT_FALSE(Exists(light.folder / "a.safetensors"));
  const PulledModel whole = PullWith(PullScope::kEverything);
  EXPECT_EQ(whole.weight_hashes, light.weight_hashes);
  EXPECT_EQ(whole.downloaded_bytes, std::ssize(files.at("a.safetensors")));
  setenv("HF_HUB_OFFLINE", "1", 1);
  EXPECT_EQ(PullWith(PullScope::kWithoutWeights).weight_hashes, light.weight_hashes);
}

TEST_F(PullScopeTest, LeavesABranchAtTheSnapshotThatHasWeights) {
  const std::string first = PullWith(PullScope::kEverything).commit;
  commit_digit = 'b';
  const std::string second = PullWith(PullScope::kWithoutWeights).commit;
  EXPECT_NE(second, first);
  EXPECT_EQ(Ref(), first);
  PullWith(PullScope::kEverything);
  EXPECT_EQ(Ref(), second);
}

}  // namespace
}  // namespace reprofarm
