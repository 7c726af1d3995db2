#include "kernels/rope_table.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/float_environment.h"

namespace reprofarm {
namespace {

constexpr float kTurn = 2.0F * std::numbers::pi_v<float>;

float ScaleAsLlama3(const RopeSettings& settings, float frequency) {
  const float wavelength = kTurn / frequency;
  const float low = settings.slow_turns;
  const float high = settings.fast_turns;
  if (wavelength > settings.original_context / low) return frequency / settings.factor;
  if (wavelength < settings.original_context / high) return frequency;
  const float blend = ((settings.original_context / wavelength) - low) / (high - low);
  return (((1.0F - blend) * frequency) / settings.factor) + (blend * frequency);
}

float ScaleAsYarn(const RopeSettings& settings, float frequency, float pair, float head_size) {
  const auto pair_that_turns = [&](float turns) {
    return (head_size * Log(settings.original_context / (turns * kTurn))) /
           (2.0F * Log(settings.theta));
  };
  float first = pair_that_turns(settings.fast_turns);
  float last = pair_that_turns(settings.slow_turns);
  if (settings.blends_whole_pairs) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0F);
  last = std::min(last, head_size - 1.0F);
  const float width = first == last ? 0x1p-10F : last - first;
  const float blend = std::clamp((pair - first) / width, 0.0F, 1.0F);
  return ((frequency / settings.factor) * blend) + (frequency * (1.0F - blend));
}

float Frequency(const RopeSettings& settings, int64_t pair, int64_t head_size) {
  const float exponent = static_cast<float>(2 * pair) / static_cast<float>(head_size);
  if (pair >= (head_size / 2) - settings.still_pairs) return 0;
  const float divisor = settings.divisors.empty() ? 1.0F : settings.divisors[pair];
  const float frequency = 1.0F / (divisor * Pow(settings.theta, exponent));
  if (settings.scaling == RopeScaling::kLinear) return frequency / settings.factor;
  if (settings.scaling == RopeScaling::kLlama3) return ScaleAsLlama3(settings, frequency);
  if (settings.scaling == RopeScaling::kYarn) {
    return ScaleAsYarn(settings, frequency, static_cast<float>(pair),
                       static_cast<float>(head_size));
  }
  return frequency;
}

}  // namespace

std::vector<Rotation> MakeRopeTable(const RopeSettings& settings, int64_t head_size,
                                    int64_t positions) {
  const DefaultFloatEnvironment environment;
  const int64_t pairs = head_size / 2;
  std::vector<Rotation> table(positions * pairs);
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const float frequency = Frequency(settings, pair, head_size);
    for (int64_t position = 0; position < positions; ++position) {
      const Rotation unit = CosSin(static_cast<float>(position) * frequency);
      table[(position * pairs) + pair] = {.cos = unit.cos * settings.amplitude,
                                          .sin = unit.sin * settings.amplitude};
    }
  }
  return table;
}

float YarnAmplitude(float factor, float weight) {
  const DefaultFloatEnvironment environment;
  return ((0.1F * weight) * Log(factor)) + 1.0F;
}

float LongRopeAmplitude(float factor, float original_context) {
  const DefaultFloatEnvironment environment;
  return Sqrt(1.0F + (Log(factor) / Log(original_context)));
}

}  // namespace reprofarm
