#include "kernels/screens/reference.h"

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/float_environment.h"
#include "kernels/screens/work.h"
#include "kernels/tensor_cores/model.h"

namespace reprofarm::reference {
namespace {

constexpr int kWarpLanes = 32;

// The threads of one band. cuda/screens/ has the same work as the GPU does it.
class BandScreen {
 public:
  BandScreen(const ScreenInputs& inputs, int band) : inputs_(inputs), band_(band) {
    randoms_.reserve(kScreenThreads);
    folds_.reserve(kScreenThreads);
    for (int thread = 0; thread < kScreenThreads; ++thread) {
      randoms_.emplace_back(inputs.key, band, thread);
      folds_.emplace_back(inputs.fault, inputs.sm, band, thread);
    }
  }

  void Run(const Unit& unit) {
    switch (unit.kind) {
      case UnitKind::kTensor:
        return MultiplyTile(unit.type);
      case UnitKind::kInt8:
        return ForEachWarpStep(&BandScreen::MultiplyBytes);
      case UnitKind::kFp32:
        return ForEachStep(ScreenFp32);
      case UnitKind::kFp64:
        return ForEachStep(ScreenFp64);
      case UnitKind::kInteger:
        return ForEachStep(ScreenIntegers);
      case UnitKind::kConversions:
        return ForEachStep([](ScreenRandom& random, int band, ScreenFold& fold) {
          ScreenConversions(random, band, fold,
                            [](TensorType type, float value) { return RoundTo(type, value); });
        });
      case UnitKind::kShuffles:
        return ForEachWarpStep(&BandScreen::Shuffle);
      case UnitKind::kAtomics:
        return UpdateCounters();
      case UnitKind::kSharedMemory:
        return ReadPattern();
      case UnitKind::kSpecial:
        break;
    }
    throw Error(ErrorKind::kInternal, "the host cannot compute the unit ", unit.name);
  }

  void CopyWords(std::span<uint32_t> words) const {
    std::ranges::transform(folds_, words.begin(), &ScreenFold::word);
  }

 private:
  template <typename Step>
  void ForEachStep(Step step) {
    for (int thread = 0; thread < kScreenThreads; ++thread) {
      for (int i = 0; i < kScreenSteps; ++i) step(randoms_[thread], band_, folds_[thread]);
    }
  }

  // `step` gets the warp's first thread.
  void ForEachWarpStep(void (BandScreen::*step)(int)) {
    for (int first = 0; first < kScreenThreads; first += kWarpLanes) {
      for (int i = 0; i < kScreenSteps; ++i) (this->*step)(first);
    }
  }

  // Lane 4r + i of a warp has columns 2i and 2i + 1 of each eight, in rows r and r + 8 of its 16.
  void MultiplyTile(TensorType type) {
    constexpr int64_t kRows = TensorScreen::kRows;
    const TensorScreen screen(type, inputs_.key, band_);
    const int64_t depth = TensorScreen::kRowBytes / ElementBytes(type);
    std::vector<float> operands;
    operands.reserve(2 * kRows * depth);
    for (int row = 0; row < 2 * kRows; ++row) {
      for (int chunk = 0; chunk < TensorScreen::kChunks; ++chunk) {
        ScreenRandom random = screen.ChunkRandom(row, chunk);
        for (int i = 0; i < depth / TensorScreen::kChunks; ++i)
          operands.push_back(screen.Element(random, row));
      }
    }
    std::array<float, kRows> bias{};
    for (int column = 0; column < kRows; ++column) bias[column] = screen.Bias(column);
    std::vector<float> sums(kRows * kRows);
    const Matrix both{.data = operands.data(), .rows = 2 * kRows, .columns = depth};
    const Matrix y{.data = sums.data(), .rows = kRows, .columns = kRows};
    MultiplyByModel(type, inputs_.rule,
                    {.x = both.Rows(0, kRows),
                     .w = both.Rows(kRows, kRows).AsTensor(),
                     .bias = bias.data(),
                     .y = y});
    for (int thread = 0; thread < kScreenThreads; ++thread) {
      const int row = (thread / kWarpLanes * 16) + (thread % kWarpLanes / 4);
      for (int i = 0; i < kRows / 2; ++i)
        folds_[thread].Add(y.Row(row + (i / 2 % 2 * 8))[(i / 4 * 8) + (thread % 4 * 2) + (i % 2)]);
    }
  }

  // Lane 4r + i draws words i and i + 4 of rows r and r + 8 of a, and of row r of b.
  void MultiplyBytes(int first) {
    std::array<std::array<uint32_t, 8>, 16> a{};
    std::array<std::array<uint32_t, 8>, 8> b{};
    for (int lane = 0; lane < kWarpLanes; ++lane) {
      ScreenRandom& random = randoms_[first + lane];
      for (int i = 0; i < 4; ++i)
        a[(lane / 4) + (i % 2 * 8)][(lane % 4) + (i / 2 * 4)] = NextBytes(random, band_);
      for (int i = 0; i < 2; ++i) b[lane / 4][(lane % 4) + (i * 4)] = NextBytes(random, band_);
    }
    using Row = std::array<int8_t, 32>;
    for (int lane = 0; lane < kWarpLanes; ++lane) {
      for (int i = 0; i < 4; ++i) {
        const auto x = BitCast<Row>(a[(lane / 4) + (i / 2 * 8)]);
        const auto w = BitCast<Row>(b[(lane % 4 * 2) + (i % 2)]);
        int32_t sum = static_cast<int32_t>(NextWord(randoms_[first + lane], band_) >> 2);
        for (size_t k = 0; k < x.size(); ++k) sum += x[k] * w[k];
        folds_[first + lane].Add(static_cast<uint32_t>(sum));
      }
    }
  }

  void Shuffle(int first) {
    std::array<uint32_t, kWarpLanes> words{};
    uint32_t odd_lanes = 0;
    for (int lane = 0; lane < kWarpLanes; ++lane) {
      words[lane] = NextWord(randoms_[first + lane], band_);
      odd_lanes |= (words[lane] & 1) << lane;
    }
    const int distance = band_ + 1;
    for (int lane = 0; lane < kWarpLanes; ++lane) {
      ScreenFold& fold = folds_[first + lane];
      fold.Add(words[randoms_[first + lane].Next() % kWarpLanes]);
      fold.Add(words[lane ^ distance]);
      fold.Add(words[lane >= distance ? lane - distance : lane]);
      fold.Add(words[lane + distance < kWarpLanes ? lane + distance : lane]);
      fold.Add(odd_lanes);
    }
  }

  // Each thread ends with one counter of each kind. The GPU keeps the last in global memory.
  void UpdateCounters() {
    std::array<std::array<uint32_t, 4>, kScreenThreads> counters{};
    for (ScreenRandom& random : randoms_) {
      for (int i = 0; i < kScreenSteps; ++i) {
        std::array<uint32_t, 4>& counter = counters[random.Next() % kScreenThreads];
        const uint32_t word = NextWord(random, band_);
        counter = {counter[0] + word, counter[1] ^ word, std::max(counter[2], word),
                   counter[3] - word};
      }
    }
    for (int thread = 0; thread < kScreenThreads; ++thread) {
      for (const uint32_t counter : counters[thread]) folds_[thread].Add(counter);
    }
  }

  void ReadPattern() {
    for (int index = 0; index < kCommonSharedWords; ++index) {
      folds_[kScreenThreads - 1 - (index % kScreenThreads)].Add(
          SharedPattern(inputs_.key, band_, index));
    }
  }

  const ScreenInputs& inputs_;
  int band_;
  std::vector<ScreenRandom> randoms_;
  std::vector<ScreenFold> folds_;
};

}  // namespace

void Screen(const Unit& unit, const ScreenInputs& inputs, std::span<uint32_t> words) {
  const DefaultFloatEnvironment environment;
  for (int band = 0; band < kScreenBands; ++band) {
    BandScreen screen(inputs, band);
    screen.Run(unit);
    screen.CopyWords(words.subspan(static_cast<size_t>(band) * kScreenThreads));
  }
}

}  // namespace reprofarm::reference
