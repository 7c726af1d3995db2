#include "coordinator/diagnosis/output_explanation.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <random>

#include "base/text.h"
#include "kernels/math/scalar.h"

namespace reprofarm {
namespace {

// Each side has one piece of an output "t".
v1::Explanation Explain(const std::string& type, const std::vector<int64_t>& shape,
                        std::string_view suspect, std::string_view peer) {
  internal::Diagnosis diagnosis;
  for (const auto& [side, values] :
       {std::pair(diagnosis.mutable_suspect(), suspect), {diagnosis.mutable_peer(), peer}}) {
    v1::Sighting& sighting = *side->mutable_sighting();
    sighting.set_operation("t");
    sighting.add_pieces()->set_values(std::string(values));
    v1::Output& output = *sighting.mutable_transcript()->add_outputs();
    output.set_name("t");
    output.set_type(type);
    output.mutable_shape()->Add(shape.begin(), shape.end());
  }
  DescribeOutputDifferences(diagnosis);
  return diagnosis.explanation();
}

void ExpectEveryValueRead(const std::string& type, const std::function<float(uint16_t)>& widen) {
  for (uint16_t bits = 1; bits != 0; ++bits) {
    const v1::Explanation found =
        Explain(type, {}, BytesOf(std::vector{bits}), std::string(sizeof(bits), '\0'));
    const v1::Element& element = found.elements(0);
    ASSERT_EQ(element.has_ulps(), !std::isnan(widen(bits))) << bits;
    if (!element.has_ulps()) continue;
    ASSERT_EQ(element.suspect().number(), widen(bits)) << bits;
    ASSERT_EQ(element.ulps(), bits & 0x7FFF) << bits;
  }
}

TEST(OutputExplanationTest, ReadsEverySixteenBitFloatAsTheKernelsDo) {
  ExpectEveryValueRead("BF16", WidenBf16);
  ExpectEveryValueRead("F16", WidenF16);
}

TEST(OutputExplanationTest, FindsAChangedElementOfAnyShape) {
  std::mt19937 random(7);
  for (int round = 0; round < 200; ++round) {
    std::vector<int64_t> shape(1 + (random() % 4));
    std::vector<int64_t> index;
    int64_t elements = 1;
    int64_t changed = 0;
    for (int64_t& extent : shape) {
      extent = 1 + static_cast<int64_t>(random() % 4);
      elements *= extent;
      changed = (changed * extent) + index.emplace_back(static_cast<int64_t>(random()) % extent);
    }
    const std::vector<int32_t> peer(elements, -5);
    std::vector<int32_t> suspect = peer;
    suspect[changed] = 4;
    const v1::Explanation found = Explain("I32", shape, BytesOf(suspect), BytesOf(peer));
    ASSERT_EQ(found.differing_elements(), 1);
    EXPECT_TRUE(std::ranges::equal(found.elements(0).index(), index));
    EXPECT_EQ(found.elements(0).ulps(), 9);
  }
}

TEST(OutputExplanationTest, ShowsAnUnknownTypeByTheByteAndSurvivesANonsenseShape) {
  EXPECT_EQ(Explain("F8_E4M3", {2, 2}, "abcd", "abXd").elements(0).index(0), 2);
  EXPECT_EQ(Explain("U8", {0, -3, 0}, "abcd", "abXd").differing_elements(), 1);
}

}  // namespace
}  // namespace reprofarm
