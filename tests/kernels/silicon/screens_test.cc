// The screens of units and of memory.
#include <algorithm>
#include <set>

#include "kernels/cuda/runtime/cuda_backend.h"
#include "kernels/memory.h"
#include "kernels/screens/reference.h"
#include "kernels/screens/work.h"
#include "tests/kernels/support.h"

namespace reprofarm {
namespace {

using Words = std::vector<uint32_t>;

// Each multiprocessor's words, by its id.
std::map<int32_t, Words> RunScreen(Backend& backend, const Unit& unit, uint64_t key,
                                   const ScreenFault& fault = {}) {
  const int64_t count = backend.screens().Multiprocessors();
  const DeviceArray<uint32_t> words(backend, count * kScreenWords);
  const DeviceArray<int32_t> sms(backend, count);
  backend.screens().Launch(unit,
                           {.key = key, .words = words.data(), .sms = sms.data(), .fault = fault});
  const Words all = words.Download();
  std::map<int32_t, Words> by_sm;
  for (auto next = all.begin(); const int32_t sm : sms.Download()) {
    by_sm[sm].assign(next, next + kScreenWords);
    next += kScreenWords;
  }
  return by_sm;
}

class ScreensTest : public BackendTest {
 protected:
  static std::vector<Unit> UnitsOf(Backend& backend) {
    std::vector<Unit> units;
    for (const Unit& unit : Units()) {
      try {
        backend.screens().Require(unit);
        units.push_back(unit);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kNotFound) throw;
      }
    }
    EXPECT_GE(units.size(), backend.info().is_gpu ? 9 : 4);
    return units;
  }

  static void CheckEveryUnit(Backend& backend) {
    const GpuGeneration generation =
        GenerationOf(backend.info().architecture).value_or(GpuGeneration());
    for (const Unit& unit : UnitsOf(backend)) {
      const std::map<int32_t, Words> by_sm = RunScreen(backend, unit, Mix(7));
      ASSERT_EQ(by_sm.size(), backend.screens().Multiprocessors()) << unit.name;
      Words expected = by_sm.begin()->second;
      const bool is_guess =
          unit.DiffersByArchitecture() && generation.confirmed == Confirmed::kNever;
      if (unit.IsSpecified() && !is_guess) {
        reference::Screen(
            unit, {.key = Mix(7), .rule = generation.RuleFor(unit.type).value_or(TensorRule())},
            expected);
      }
      for (const auto& [sm, words] : by_sm) {
        const auto first = std::ranges::mismatch(words, expected).in1 - words.begin();
        if (first == kScreenWords) continue;
        ADD_FAILURE() << unit.name << " on SM " << sm << ", from word " << first;
        break;
      }
      EXPECT_GT(std::set(expected.begin(), expected.end()).size(), kScreenWords * 9 / 10)
          << unit.name;
    }
  }
};

TEST_P(ScreensTest, EveryMultiprocessorGivesTheReferencesWords) {
  CheckEveryUnit(backend());
  if (backend().info().is_gpu) CheckEveryUnit(*OpenCudaBackend(GetParam(), {.avoids_wgmma = true}));
}

TEST_P(ScreensTest, AFaultChangesOneWordOfItsMultiprocessorAndBand) {
  Random random(1);
  for (const Unit& unit : UnitsOf(backend())) {
    const std::map<int32_t, Words> sound = RunScreen(backend(), unit, 1);
    const ScreenFault fault{
        .effect = random.OneOf({ScreenFault::Effect::kFlip, ScreenFault::Effect::kZero}),
        .sm = std::next(sound.begin(), random.Between(0, std::ssize(sound) - 1))->first,
        .band = static_cast<int>(random.Between(0, kScreenBands - 1))};
    std::vector<std::pair<int, int>> changed;
    for (const auto& [sm, words] : RunScreen(backend(), unit, 1, fault)) {
      for (int i = 0; i < kScreenWords; ++i) {
        if (words[i] != sound.at(sm)[i]) changed.emplace_back(sm, i);
      }
    }
    EXPECT_EQ(changed, std::vector({std::pair(fault.sm, fault.band * kScreenThreads)}))
        << unit.name;
  }
}

TEST_P(ScreensTest, APatternsCheckCountsEveryWordAndFindsEachWrongOne) {
  constexpr int64_t kWords = 300'002;
  constexpr int64_t kFirst = int64_t{5} << 32;
  const DeviceArray<uint64_t> words(backend(), kWords);
  PatternRun run{.words = words.data(), .count = kWords, .first = kFirst, .key = 3};
  const auto check = [&] {
    const DeviceArray<PatternTally> tally(backend(), std::vector<PatternTally>(1));
    backend().screens().CheckPattern(run, tally.data());
    return tally.Download().front();
  };
  backend().screens().WritePattern(run);
  EXPECT_EQ(check().checked, kWords);
  EXPECT_EQ(check().wrong, 0);

  const uint64_t bit = uint64_t{1} << 41;
  UploadArray(backend(), std::vector{run.Expected(kWords - 1) ^ bit}, words.data() + kWords - 1);
  EXPECT_EQ(check().wrong, 1);
  EXPECT_EQ(check().kept[0].index, kFirst + kWords - 1);
  EXPECT_EQ(check().kept[0].wrong_bits, bit);
  run.is_inverted = true;
  EXPECT_EQ(check().wrong, kWords);
}

REPROFARM_TEST_ON(ScreensTest, "cpu", "cuda:0");

// Otherwise a generation with the recordings' confirmation alone could not be held to its screens.
TEST(TensorScreenTest, EveryBandHasNormalValuesOfItsType) {
  for (const Unit& unit : Units()) {
    if (unit.kind != UnitKind::kTensor) continue;
    std::set<int> exponents;
    for (int band = 0; band < kScreenBands; ++band) {
      const TensorScreen screen(unit.type, 1, band);
      for (int row = 0; row < 2 * TensorScreen::kRows; ++row) {
        ScreenRandom random = screen.ChunkRandom(row, 0);
        const float value = screen.Element(random, row);
        ASSERT_EQ(RoundTo(unit.type, value), value) << unit.name;
        exponents.insert(static_cast<int>((BitsOf(value) >> 23) & 0xFF) - 127);
      }
    }
    EXPECT_EQ(*exponents.begin(), 1 - ExponentBias(unit.type)) << unit.name;
    EXPECT_EQ(*exponents.rbegin(), ExponentBias(unit.type)) << unit.name;
  }
}

}  // namespace
}  // namespace reprofarm
