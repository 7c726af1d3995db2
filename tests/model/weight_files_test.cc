#include "model/checkpoint/weight_files.h"

#include "tests/support.h"

namespace reprofarm {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Key;
using testing::Pair;

constexpr const char* kIndex =
    R"({"weight_map": {"x": "a.safetensors", "y": "./a.safetensors", "z": "b/c.safetensors"}})";

class WeightFilesTest : public testing::Test {
 protected:
  void Put(const std::string& name, std::string_view contents = "") const {
    PutFile(folder.path() / name, contents);
  }

  void NameInConfig(const std::string& name) const {
    Put("config.json", Cat(R"({"transformers_weights": ")", name, "\"}"));
  }

  WeightFiles Pick() const {
    const auto exists = [&](const std::string& name) { return Exists(folder.path() / name); };
    return PickWeightFiles(folder.path(), exists).value_or(WeightFiles());
  }

  TemporaryFolder folder;
};

TEST_F(WeightFilesTest, PicksInTheOrderOfTransformers) {
  Put("config.json", "{}");
  Put("consolidated.safetensors");
  Put("pytorch_model.bin");
  EXPECT_THAT(Pick().tensors_by_file, IsEmpty());
  Put(kWeightIndexFile, kIndex);
  EXPECT_THAT(Pick().tensors_by_file, ElementsAre(Pair("a.safetensors", ElementsAre("x", "y")),
                                                  Pair("b/c.safetensors", ElementsAre("z"))));
  Put(kSingleWeightFile);
  EXPECT_THAT(Pick().tensors_by_file, ElementsAre(Key(kSingleWeightFile)));
  Put("own.safetensors");
  NameInConfig("own.safetensors");
  EXPECT_THAT(Pick().tensors_by_file, ElementsAre(Key("own.safetensors")));
  Put("own.safetensors.index.json", kIndex);
  NameInConfig("own.safetensors.index.json");
  EXPECT_EQ(Pick().listing, "own.safetensors.index.json");
  EXPECT_EQ(Pick().tensors_by_file.size(), 2);
}

TEST_F(WeightFilesTest, DoesNotFallBackFromABadNameInTheConfig) {
  Put(kSingleWeightFile);
  for (const auto& [name, message] : {std::pair("../a.safetensors", "outside"),
                                      {"/a.safetensors", "outside"},
                                      {"pytorch_model.bin", "not a safetensors file"},
                                      {"absent.safetensors", "has no file"}}) {
    NameInConfig(name);
    EXPECT_THAT(MessageOf(ErrorKind::kBadInput, [&] { Pick(); }), HasSubstr(message));
  }
}

}  // namespace
}  // namespace reprofarm
