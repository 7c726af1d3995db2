// A small seeded model for each kind of layer.
#pragma once

#include <array>

namespace reprofarm {

inline constexpr std::array kTinyShapes = {
    "seeded:tiny",         "seeded:tiny-mistral",    "seeded:tiny-qwen2",     "seeded:tiny-qwen3",
    "seeded:tiny-gemma2",  "seeded:tiny-gpt2",       "seeded:tiny-gemma3",    "seeded:tiny-gemma4",
    "seeded:tiny-phi3",    "seeded:tiny-olmo3",      "seeded:tiny-smollm3",   "seeded:tiny-granite",
    "seeded:tiny-glm4",    "seeded:tiny-mixtral",    "seeded:tiny-qwen3-moe", "seeded:tiny-gpt-oss",
    "seeded:tiny-qwen3.5", "seeded:tiny-qwen3.5-moe"};

}  // namespace reprofarm
