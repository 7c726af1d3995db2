// The model of each generation's tensor cores, against recordings of real ones.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>

#include "kernels/reference/block.h"
#include "kernels/tensor_cores/model.h"
#include "tests/kernels/support.h"

namespace reprofarm {
namespace {

using enum TensorType;

float ModelDot(TensorType type, const TensorRule& rule, std::vector<float> x, std::vector<float> w,
               float accumulator) {
  float y = 0;
  MultiplyByModel(type, rule,
                  {.x = {x.data(), 1, std::ssize(x)},
                   .w = Matrix{w.data(), 1, std::ssize(w)}.AsTensor(),
                   .bias = &accumulator,
                   .y = {&y, 1, 1}});
  return y;
}

// Each line of the file has the bits of some FP32 values, in this base.
std::vector<std::vector<float>> ReadRecorded(const std::filesystem::path& file, int base) {
  std::vector<std::vector<float>> lines;
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) {
    std::istringstream words(line);
    std::vector<float>& values = lines.emplace_back();
    for (std::string word; words >> word;)
      values.push_back(FloatFromBits(static_cast<uint32_t>(std::stoul(word, nullptr, base))));
  }
  return lines;
}

struct Recording {
  std::string gpu;
  std::string folder;
  TensorType type;
  TensorRule rule;
  TensorRule other_rule;  // That of a generation that differs.
};

std::vector<Recording> Recordings() {
  const GpuGeneration volta{.f16 = {.group = 4, .kept_bits = 23, .least_exponent = -200},
                            .has_bf16_and_tf32 = false};
  std::vector<Recording> recordings;
  for (const auto& [gpu, generation, other] : {std::tuple("V100", volta, "sm_89"),
                                               {"A100", GenerationNamed("sm_80"), "sm_90"},
                                               {"A2", GenerationNamed("sm_86"), "sm_90"},
                                               {"Ada", GenerationNamed("sm_89"), "sm_100"},
                                               {"H100", GenerationNamed("sm_90"), "sm_89"},
                                               {"B200", GenerationNamed("sm_100"), "sm_89"}}) {
    for (const auto& [folder, type] : {std::pair("bf16", kBf16),
                                       {"fp16", kF16},
                                       {"tf32", kTf32},
                                       {"E4M3", kE4m3},
                                       {"E5M2", kE5m2}}) {
      if (const std::optional<TensorRule> rule = generation.RuleFor(type))
        recordings.push_back({gpu, folder, type, *rule, RuleOf(GenerationNamed(other), type)});
    }
  }
  return recordings;
}

TEST(TensorModelTest, MatchesEveryRecording) {
  const char* root = std::getenv("REPROFARM_TENSOR_RECORDINGS");
  if (root == nullptr) GTEST_SKIP() << "REPROFARM_TENSOR_RECORDINGS names no folder";
  int64_t matched = 0;
  for (const Recording& it : Recordings()) {
    SCOPED_TRACE(Cat(it.gpu, ' ', it.folder));
    const auto read = [&](std::string_view operand, std::string_view type, int base) {
      return ReadRecorded(std::filesystem::path(root) / it.gpu / it.folder /
                              Cat(operand, '_', it.gpu, '_', type, ".txt"),
                          base);
    };
    const auto a = read("a", it.folder, 16);
    const auto b = read("b", it.folder, 16);
    const auto c = read("c", "fp32", 2);
    const auto d = read("d", "fp32", 2);
    ASSERT_GE(d.size(), 500);
    const bool starts_from_zero = it.gpu == "H100" && ElementBytes(it.type) == 1;
    int64_t told_apart = 0;
    for (size_t i = 0; i < d.size(); ++i, ++matched) {
      const auto bits_by = [&](const TensorRule& rule) {
        return BitsOf(
            ModelDot(it.type, rule, a.at(i), b.at(i), starts_from_zero ? 0 : c.at(i).at(0)));
      };
      ASSERT_EQ(bits_by(it.rule), BitsOf(d[i].at(0))) << "line " << i + 1;
      if (bits_by(it.other_rule) != BitsOf(d[i][0])) ++told_apart;
    }
    EXPECT_GT(told_apart, 0) << "the recording fits another generation's rule too";
  }
  const auto is_answers = [](const std::filesystem::directory_entry& it) {
    return it.path().filename().string().starts_with("d_");
  };
  EXPECT_EQ(std::ranges::count_if(std::filesystem::recursive_directory_iterator(root), is_answers),
            Recordings().size());
  std::cout << matched << " recorded sums matched\n";
}

// The nearest of all the type's finite values, found by search. Of two, the even one comes first.
float NearestByTrying(TensorType type, float value) {
  const uint32_t codes = uint32_t{1} << ((8 * ElementBytes(type)) - 1);
  double nearest = 0;
  for (const uint32_t odd : {0U, 1U}) {
    for (uint32_t code = odd; code < codes; code += 2) {
      const double it = DecodeAs(type, code);
      if (std::abs(it - std::abs(value)) < std::abs(nearest - std::abs(value))) nearest = it;
    }
  }
  return std::copysign(static_cast<float>(nearest), value);
}

TEST(TensorTypesTest, RoundingGivesTheNearestValueWithTiesToEven) {
  Random random(1);
  for (const TensorType type : {kF16, kE4m3, kE5m2}) {
    for (int i = 0; i < (type == kF16 ? 60 : 3000); ++i) {
      // Two more bits than the type has make many ties.
      const int bits = FieldsOf(type).fraction + 3;
      const float value = std::ldexp(
          static_cast<float>(random.Between(-(1 << bits), 1 << bits)),
          static_cast<int>(random.Between(-ExponentBias(type) - 6, ExponentBias(type))) - bits);
      ASSERT_EQ(BitsOf(RoundTo(type, value)), BitsOf(NearestByTrying(type, value))) << value;
    }
  }
  for (int i = 0; i < 10'000; ++i) {
    const float value = FloatFromBits(static_cast<uint32_t>(random.Between(0, kInfinityBits)));
    ASSERT_EQ(EncodeAs(kBf16, value), NarrowToBf16(value));
  }
  EXPECT_EQ(RoundTo(kTf32, 1 + 0x1p-11F), 1);
  EXPECT_EQ(RoundTo(kTf32, 1 + 0x3p-11F), 1 + 0x1p-9F);
}

TEST(TensorTypesTest, OnlyE4m3SaturatesAndEveryTypeKeepsNan) {
  EXPECT_EQ(RoundTo(kE4m3, 1e9F), 448);
  EXPECT_EQ(RoundTo(kE4m3, -INFINITY), -448);
  EXPECT_EQ(RoundTo(kE5m2, 61440), INFINITY);
  EXPECT_EQ(RoundTo(kF16, 65519), 65504);
  EXPECT_EQ(RoundTo(kF16, 65520), INFINITY);
  for (const TensorType type : {kBf16, kF16, kTf32, kE4m3, kE5m2})
    EXPECT_TRUE(IsNan(RoundTo(type, FloatFromBits(0xFF800001))));
}

TEST(GenerationsTest, AnUnpublishedArchitectureGetsAnUnconfirmedRuleAndACpuNone) {
  EXPECT_EQ(GenerationOf("sm_90").value_or(GpuGeneration()).confirmed, Confirmed::kOnAllValues);
  const GpuGeneration guess = GenerationOf("sm_103").value_or(GpuGeneration());
  EXPECT_EQ(guess.architecture, "sm_100");
  EXPECT_EQ(guess.confirmed, Confirmed::kNever);
  EXPECT_FALSE(GenerationOf("x86_64-avx2"));
  EXPECT_THROW(GenerationNamed("sm_103"), Error);
}

// A block times itself has the largest sum that `block` allows.
TEST(TensorModelTest, TheSumsOfBlockAreExactAtTheBoundInEachGeneration) {
  Random random(2);
  int64_t largest = 0;
  int64_t inexact_past_the_bound = 0;
  for (int i = 0; i < 600; ++i) {
    std::vector<float> block = random.Floats(kBlockDepth);
    if (i % 2 == 0) {
      std::ranges::fill(block, static_cast<float>(random.Between(1, 2047)));
      block[random.Between(0, kBlockDepth - 1)] = 2047;
    }
    for (const float norm : {kBlockNorm, 1.5F * kBlockNorm}) {
      std::vector<float> x;
      int64_t exact = 0;
      for (const int32_t it : reference::RoundByNorm(block, norm).integers) {
        x.push_back(RoundTo(kF16, static_cast<float>(it)));
        exact += static_cast<int64_t>(x.back()) * static_cast<int64_t>(x.back());
      }
      for (const GpuGeneration& generation : Generations()) {
        const bool is_exact =
            static_cast<int64_t>(ModelDot(kF16, generation.f16, x, x, 0)) == exact;
        if (norm == kBlockNorm) {
          ASSERT_TRUE(is_exact) << generation.architecture << ", block " << i;
          largest = std::max(largest, exact);
        } else if (!is_exact) {
          ++inexact_past_the_bound;
        }
      }
    }
  }
  EXPECT_GT(largest, kExactSumBound * 99 / 100);
  EXPECT_GT(inexact_past_the_bound, 1000);
}

}  // namespace
}  // namespace reprofarm
