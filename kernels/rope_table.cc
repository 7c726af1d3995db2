#include "kernels/rope_table.h"

#include <numbers>

#include "kernels/float_environment.h"

namespace reprofarm {
namespace {

// Long wavelengths are stretched by the factor, short ones kept, and those between blended.
float ScaleAsLlama3(const RopeSettings& settings, float frequency) {
  const float wavelength = (2.0F * std::numbers::pi_v<float>) / frequency;
  const float low = settings.low_frequency_factor;
  const float high = settings.high_frequency_factor;
  if (wavelength > settings.original_context / low) return frequency / settings.factor;
  if (wavelength < settings.original_context / high) return frequency;
  const float blend = ((settings.original_context / wavelength) - low) / (high - low);
  return (((1.0F - blend) * frequency) / settings.factor) + (blend * frequency);
}

float Frequency(const RopeSettings& settings, int64_t pair, int64_t head_size) {
  const float exponent = static_cast<float>(2 * pair) / static_cast<float>(head_size);
  const float frequency = 1.0F / Pow(settings.theta, exponent);
  if (settings.scaling == RopeScaling::kLinear) return frequency / settings.factor;
  if (settings.scaling == RopeScaling::kLlama3) return ScaleAsLlama3(settings, frequency);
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
      table[(position * pairs) + pair] = CosSin(static_cast<float>(position) * frequency);
    }
  }
  return table;
}

}  // namespace reprofarm
