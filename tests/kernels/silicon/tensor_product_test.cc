// The `tensor-*` products of a real GPU against the model, and the exact values of any arithmetic.
#include <algorithm>
#include <bit>
#include <iostream>

#include "kernels/arithmetic.h"
#include "kernels/cuda/runtime/cuda_backend.h"
#include "kernels/devices.h"
#include "kernels/multiplier.h"
#include "kernels/tensor_cores/exact_values.h"
#include "kernels/tensor_cores/generations.h"
#include "tests/kernels/products.h"

namespace reprofarm {
namespace {

// Whether the back end has the arithmetic.
bool Offers(Backend& backend, std::string_view arithmetic) {
  try {
    return OpenMultiplier(backend, arithmetic) != nullptr;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound) throw;
    return false;
  }
}

void SetWeights(const std::vector<float>& w, Operands& operands) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(w));
  operands.dtype = DType::kF32;
  operands.w.assign(bytes.begin(), bytes.end());
}

enum class Bits { kAny, kFinite, kMostlyZeros, kSubnormal, kGaussian };

std::vector<float> Patterns(Random& random, TensorType type, Bits kind, int64_t count) {
  std::vector<float> values = random.Floats(count);
  if (kind == Bits::kGaussian) return values;
  const int width = 8 * ElementBytes(type);
  for (float& value : values) {
    auto bits = static_cast<uint32_t>(random.Between(0, (int64_t{1} << width) - 1));
    if (kind == Bits::kSubnormal) {
      const int exponent = FieldsOf(type).exponent;
      bits &= ~(((uint32_t{1} << (exponent - 1)) - 1) << (width - exponent));
    }
    value = DecodeAs(type, bits);
    if (kind != Bits::kAny && !IsFinite(value)) value = 1;
    if (kind == Bits::kMostlyZeros && random.Between(0, 7) > 0) value = random.OneOf({0.0F, -0.0F});
  }
  return values;
}

class TensorProductTest : public BackendTest {
 protected:
  // Calls `check` with each arithmetic, for both of Hopper's kinds of instruction.
  void ForEachArithmetic(const std::function<void(Backend&, const std::string&)>& check) {
    const std::string architecture = backend().info().architecture;
    if (GenerationOf(architecture).value_or(GpuGeneration()).confirmed == Confirmed::kNever)
      GTEST_SKIP() << "the rule of " << architecture << " is not confirmed";
    model_->Emulate(architecture);
    const std::unique_ptr<Backend> plain = OpenCudaBackend(GetParam(), {.avoids_wgmma = true});
    int checked = 0;
    for (const std::string& name : ArithmeticNames()) {
      if (ArithmeticNamed(name).same_bits != BitPromise::kOnOneArchitecture) continue;
      for (Backend* gpu : {&backend(), plain.get()}) {
        if (!Offers(*gpu, name)) continue;
        SCOPED_TRACE(Cat(name, gpu == plain.get() ? " by mma.sync" : ""));
        check(*gpu, name);
        ++checked;
      }
    }
    if (checked == 0) GTEST_SKIP() << "this GPU runs code for an older one";
    std::cout << checked << " pairs of a type and an instruction\n";
  }

  testing::AssertionResult MatchesTheModel(Backend& gpu, const Operands& operands,
                                           const std::string& arithmetic) {
    return SameBits(Multiply(gpu, operands, arithmetic), Multiply(*model_, operands, arithmetic))
           << ' ' << operands.Describe();
  }

 private:
  std::unique_ptr<Backend> model_ = OpenBackend("cpu");
};

TEST_P(TensorProductTest, MatchesTheModelAtItsEdges) {
  ForEachArithmetic([&](Backend& gpu, const std::string& arithmetic) {
    for (uint64_t seed = 0; seed < 12; ++seed)
      EXPECT_TRUE(MatchesTheModel(gpu, RaggedOperands(seed), arithmetic));
    Random random(1);
    EXPECT_TRUE(MatchesTheModel(gpu, MakeOperands(random, 129, 257, 0), arithmetic));
  });
}

TEST_P(TensorProductTest, MatchesTheModelOnAnyBitsAndInLongChains) {
  ForEachArithmetic([&](Backend& gpu, const std::string& arithmetic) {
    const TensorType type = ArithmeticNamed(arithmetic).tensor_type.value_or(TensorType::kF16);
    Random random(2);
    for (const int64_t k : {3, 32, 200, 16'384}) {
      for (const Bits x :
           {Bits::kAny, Bits::kFinite, Bits::kMostlyZeros, Bits::kSubnormal, Bits::kGaussian}) {
        for (const Bits w : {x, Bits::kGaussian}) {
          const int64_t rows = k > 200 ? 33 : 200;
          Operands operands{.m = rows, .n = rows + 60, .k = k};
          operands.x = Patterns(random, type, x, operands.m * k);
          SetWeights(Patterns(random, type, w, operands.n * k), operands);
          if (random.Between(0, 3) > 0)
            operands.bias = random.Floats(operands.n, random.AnyValues());
          EXPECT_TRUE(MatchesTheModel(gpu, operands, arithmetic))
              << " kinds " << static_cast<int>(x) << ' ' << static_cast<int>(w);
        }
      }
    }
  });
}

REPROFARM_TEST_ON(TensorProductTest, "cuda:0");

class ExactValuesTest : public BackendTest {
 protected:
  // Returns whether the back end has the arithmetic.
  bool CheckExact(const std::string& arithmetic, int64_t m, int64_t n, int64_t k) {
    if (!Offers(backend(), arithmetic)) return false;
    ExactValues values(ArithmeticNamed(arithmetic).exact, DType::kF32, k, /*seed=*/k);
    Operands operands{.m = m, .n = n, .k = k, .x = std::vector<float>(m * k)};
    std::vector<float> w(n * k);
    std::vector<float> y(m * n);
    for (int64_t i = 0; i < n; ++i) values.WRow(i, std::span(w).subspan(i * k, k));
    for (int64_t i = 0; i < m; ++i) {
      values.XRow(i, std::span(operands.x).subspan(i * k, k));
      values.YRow(i, std::span(y).subspan(i * n, n));
    }
    SetWeights(w, operands);
    const std::vector<float> padded = Multiply(backend(), operands, arithmetic);
    EXPECT_TRUE(SameBits({padded.begin() + n, padded.begin() + n + (m * n)}, y))
        << arithmetic << ' ' << operands.Describe();
    EXPECT_GT(std::ranges::count_if(y, [](float it) { return it != 0; }), m * n / 2);
    return true;
  }

  int CheckAll(int64_t m, int64_t n, int64_t k) {
    int checked = 0;
    for (const std::string& name : ArithmeticNames()) {
      if (ArithmeticNamed(name).exact.sum_bits > 0 && CheckExact(name, m, n, k)) ++checked;
    }
    return checked;
  }
};

TEST_P(ExactValuesTest, GiveTheTablesProductInEveryArithmeticAndGeneration) {
  if (backend().info().is_gpu) {
    for (const int64_t m : {1, 7, 64, 1000}) {
      for (const int64_t k : {1, 100, 4096, 14'336}) EXPECT_GE(CheckAll(m, 1024, k), 4);
    }
    return;
  }
  for (const GpuGeneration& generation : Generations()) {
    backend().Emulate(generation.architecture);
    for (const int64_t k : {1, 3, 100, 2049}) EXPECT_GE(CheckAll(12, 16, k), 4);
  }
}

// A library that rounds its operands to a narrower type must not pass.
TEST(ExactValuesBitsTest, BothOperandsReachTheLastBitOfTheirType) {
  constexpr int64_t kDepth = 4096;
  for (const char* name : {"vendor-bf16", "vendor-f16", "vendor-fp8", "vendor-fp32"}) {
    const ExactRange range = ArithmeticNamed(name).exact;
    const ExactValues values(range, DType::kF32, kDepth, 1);
    const auto most_bits = [&](void (ExactValues::*fill)(int64_t, std::span<float>) const) {
      int most = 0;
      std::vector<float> row(kDepth);
      for (int64_t i = 0; i < 64; ++i) {
        (values.*fill)(i, row);
        for (const float it : row)
          most = std::max(most, 24 - std::countr_zero(BitsOf(it) | 1U << 23));
      }
      return most;
    };
    EXPECT_GE(most_bits(&ExactValues::XRow), std::min(range.operand_bits, 20)) << name;
    EXPECT_GE(most_bits(&ExactValues::WRow), std::min(range.operand_bits, 11)) << name;
  }
}

REPROFARM_TEST_ON(ExactValuesTest, "cpu", "cuda:0");

}  // namespace
}  // namespace reprofarm
