#include "cli/suite/suite_cases.h"

#include <algorithm>
#include <charconv>
#include <climits>
#include <cmath>
#include <functional>

#include "agent/workloads/product_file.h"
#include "base/format/printable.h"
#include "kernels/screens/units.h"
#include "model/checkpoint/file_hash.h"
#include "proto/cases/case.h"
#include "proto/enum_words.h"
#include "proto/weight_type.h"

namespace reprofarm {
namespace {

// Replaces each message by one copy for each value of `key`, if the table has that key.
template <typename Message>
void MultiplyOut(std::vector<Message>& messages, const TomlValue& table, std::string_view key,
                 const std::function<void(Message&, const TomlValue&)>& set) {
  const std::optional<TomlValue> list = table.Find(key);
  if (!list) return;
  const std::vector<TomlValue> values = list->Items();
  if (std::cmp_greater(messages.size() * values.size(), kMaxSuiteVariations)) {
    throw list->Bad("the lists multiply out to more than the limit of ", kMaxSuiteVariations);
  }
  std::vector<Message> product;
  for (const Message& message : messages) {
    for (const TomlValue& value : values) set(product.emplace_back(message), value);
  }
  messages = std::move(product);
}

v1::WeightType ReadWeightType(const TomlValue& value) {
  const std::string name = value.String();
  if (name == "bf16") return v1::WEIGHT_TYPE_BF16;
  if (name == "f16") return v1::WEIGHT_TYPE_F16;
  if (name == "f32") return v1::WEIGHT_TYPE_F32;
  throw value.Bad(R"("weights" must be "bf16", "f16" or "f32", not ")", name, '"');
}

template <typename Enum>
Enum ReadWord(const TomlValue& value) {
  const std::string word = value.String();
  return value.Blame([&] { return FromWord<Enum>(word); });
}

void MultiplyBySeeds(std::vector<v1::Case>& cases, const TomlValue& table) {
  MultiplyOut<v1::Case>(cases, table, "seed", [&](v1::Case& spec, const TomlValue& value) {
    if (value.IsString() && value.String() != "fresh")
      throw value.Bad(R"("seed" must be a whole number or "fresh")");
    SetSeed(value.IsString() ? kFreshSeed : value.Integer(0, INT64_MAX), spec);
  });
}

// Expands the cases by the keys of generated inputs. `part` selects the case's workload.
template <typename Workload>
void MultiplyByInputs(std::vector<v1::Case>& cases, const TomlValue& table,
                      Workload* (v1::Case::*part)()) {
  MultiplyOut<v1::Case>(cases, table, "values", [&](v1::Case& spec, const TomlValue& value) {
    (spec.*part)()->set_values(ReadWord<v1::Distribution>(value));
  });
  MultiplyBySeeds(cases, table);
}

template <typename Workload>
void MultiplyBySize(std::vector<v1::Case>& cases, const TomlValue& table, std::string_view key,
                    Workload* (v1::Case::*part)(), void (Workload::*set)(int64_t)) {
  MultiplyOut<v1::Case>(cases, table, key, [&](v1::Case& spec, const TomlValue& value) {
    std::invoke(set, (spec.*part)(), value.Integer(1, kMaxDimension));
  });
}

v1::GemmCase ReadTensors(const Path& path) {
  const ProductFile file(path);
  if (const std::vector<std::string> strays = file.Warnings(); !strays.empty()) {
    throw BadInput(strays.front(), ", so leave it out");
  }
  if (file.file().size() > kMaxUploadBytes) {
    throw BadInput(path.string(), " is larger than the limit of ", kMaxUploadBytes >> 30, " GiB");
  }
  v1::GemmCase gemm;
  gemm.set_m(file.m());
  gemm.set_n(file.n());
  gemm.set_k(file.k());
  gemm.set_weights(ToWeightType(file.weight_type()));
  gemm.set_tensors(CachedFileHash(file.file(), NoProgress));
  gemm.set_tensors_name(Printable(path.filename().string(), 100));
  return gemm;
}

}  // namespace

std::vector<v1::Variation> ReadVariations(const TomlValue& table) {
  using V = v1::Variation;
  std::vector<V> variations(1);
  MultiplyOut<V>(variations, table, "batch", [](V& v, const TomlValue& value) {
    v.set_batch(value.Integer(1, kMaxDimension));
  });
  MultiplyOut<V>(variations, table, "prefill_chunk", [](V& v, const TomlValue& value) {
    v.set_prefill_chunk(value.Integer(0, kMaxDimension));
  });
  MultiplyOut<V>(variations, table, "cache",
                 [](V& v, const TomlValue& value) { v.set_no_cache(!value.Bool()); });
  MultiplyOut<V>(variations, table, "threads", [](V& v, const TomlValue& value) {
    v.set_threads(static_cast<int32_t>(value.Integer(0, kMaxThreads)));
  });
  return variations;
}

std::vector<v1::Case> ReadArithmetics(const TomlValue& table) {
  const std::optional<TomlValue> list = table.Find("arithmetic");
  if (!list) return {NewCase(kDefaultArithmetic)};
  std::vector<v1::Case> cases;
  for (const TomlValue& value : list->Items()) {
    const std::string name = value.String();
    if (std::ranges::count(cases, name, &v1::Case::arithmetic) == 0) {
      cases.push_back(value.Blame([&] { return NewCase(name); }));
    }
  }
  return cases;
}

std::vector<v1::Case> ReadGemmCases(const TomlValue& table, const Path& base,
                                    std::map<Digest, Path>& files) {
  std::vector<v1::Case> cases = ReadArithmetics(table);
  if (table.Find("tensors")) {
    table.CheckKeys("a [[gemm]] with tensors", {"tensors", "arithmetic", "threads", "repeats",
                                                "soak", "pulse", "agree", "allow_nan"});
    std::map<Path, v1::GemmCase> read;
    MultiplyOut<v1::Case>(cases, table, "tensors", [&](v1::Case& spec, const TomlValue& value) {
      const Path path = base / ReadPath(value);
      if (!read.contains(path)) read[path] = value.Blame([&] { return ReadTensors(path); });
      *spec.mutable_gemm() = read[path];
      files[spec.gemm().tensors()] = path;
    });
    return cases;
  }
  RefuseAllowNan(table);
  table.CheckKeys("[[gemm]]", {"m", "n", "k", "weights", "values", "seed", "tensors", "arithmetic",
                               "threads", "repeats", "soak", "pulse", "agree"});
  for (v1::Case& spec : cases) spec.mutable_gemm()->set_weights(v1::WEIGHT_TYPE_BF16);
  for (const auto& [key, set] : {std::pair("m", &v1::GemmCase::set_m),
                                 {"n", &v1::GemmCase::set_n},
                                 {"k", &v1::GemmCase::set_k}}) {
    table.Get(key);
    MultiplyBySize(cases, table, key, &v1::Case::mutable_gemm, set);
  }
  MultiplyOut<v1::Case>(cases, table, "weights", [](v1::Case& spec, const TomlValue& value) {
    spec.mutable_gemm()->set_weights(ReadWeightType(value));
  });
  MultiplyByInputs(cases, table, &v1::Case::mutable_gemm);
  return cases;
}

std::vector<v1::Case> ReadOperationCases(const TomlValue& table) {
  using Sizes = v1::OperationCase;
  RefuseAllowNan(table);
  table.CheckKeys("[[operation]]", {"kind", "rows", "columns", "heads", "key_heads", "values",
                                    "seed", "arithmetic", "threads", "repeats", "soak", "pulse"});
  for (const char* key : {"kind", "rows", "columns"}) table.Get(key);
  std::vector<v1::Case> cases = ReadArithmetics(table);
  MultiplyOut<v1::Case>(cases, table, "kind", [](v1::Case& spec, const TomlValue& value) {
    spec.mutable_operation()->set_kind(ReadWord<v1::OperationKind>(value));
  });
  for (const auto& [key, set] : {std::pair("rows", &Sizes::set_rows),
                                 {"columns", &Sizes::set_columns},
                                 {"heads", &Sizes::set_heads},
                                 {"key_heads", &Sizes::set_key_heads}}) {
    MultiplyBySize(cases, table, key, &v1::Case::mutable_operation, set);
  }
  MultiplyByInputs(cases, table, &v1::Case::mutable_operation);
  for (v1::Case& spec : cases) {
    Sizes& sizes = *spec.mutable_operation();
    if (IsAttention(sizes) && sizes.heads() == 0) sizes.set_heads(1);
    if (sizes.key_heads() == 0) sizes.set_key_heads(sizes.heads());
  }
  return cases;
}

std::vector<v1::Case> ReadCommandCases(const TomlValue& table) {
  table.CheckKeys("[[command]]", {"name", "parameters", "repeats", "soak", "pulse", "agree",
                                  "tolerance", "allow_nan"});
  table.Get("name");
  std::vector<v1::Case> cases = {NewCommandCase()};
  MultiplyOut<v1::Case>(cases, table, "name", [](v1::Case& spec, const TomlValue& value) {
    spec.mutable_command()->set_name(value.String());
  });
  MultiplyOut<v1::Case>(cases, table, "parameters", [](v1::Case& spec, const TomlValue& value) {
    if (!value.Members().empty()) spec.mutable_command()->set_parameters(value.Json());
  });
  return cases;
}

std::vector<v1::Case> ReadScreenCases(const TomlValue& table) {
  table.CheckKeys("[[screen]]", {"unit", "seed", "repeats", "soak", "pulse"});
  std::vector<v1::Case> cases = {NewUnitCase()};
  MultiplyOut<v1::Case>(cases, table, "unit", [](v1::Case& spec, const TomlValue& value) {
    const std::string name = value.String();
    value.Blame([&] { UnitNamed(name); });
    spec.mutable_screen()->set_unit(name);
  });
  if (!table.Find("unit")) {
    cases.clear();
    for (const Unit& unit : Units())
      cases.emplace_back(NewUnitCase()).mutable_screen()->set_unit(std::string(unit.name));
  }
  MultiplyBySeeds(cases, table);
  return cases;
}

std::vector<v1::Case> ReadMemoryCases(const TomlValue& table) {
  constexpr int64_t kDefaultPercent = 90;
  table.CheckKeys("[[memory]]", {"share", "seed", "repeats", "soak", "pulse"});
  std::vector<v1::Case> cases = {NewUnitCase()};
  cases.front().mutable_memory()->set_percent(kDefaultPercent);
  if (const std::optional<TomlValue> share = table.Find("share")) {
    const double percent = ReadPercent(*share).value_or(0);
    if (percent < 1 || percent != std::floor(percent))
      throw share->Bad(R"("share" must be a whole share of the free memory from "1%" to "100%")");
    cases.front().mutable_memory()->set_percent(static_cast<int64_t>(percent));
  }
  MultiplyBySeeds(cases, table);
  return cases;
}

std::optional<double> ReadPercent(const TomlValue& value) {
  const std::string text = value.IsString() ? value.String() : "";
  double percent = -1;
  const std::string_view rest =
      std::from_chars(text.data(), text.data() + text.size(), percent).ptr;
  if ((rest != "%" && rest != " %") || !(percent >= 0) || percent > 100) return std::nullopt;
  return percent;
}

void RefuseAllowNan(const TomlValue& table) {
  if (const std::optional<TomlValue> value = table.Find("allow_nan")) {
    throw value->Bad(R"("allow_nan" is only for a [[command]], or a [[gemm]] with "tensors"; )",
                     "leave it out here");
  }
}

std::string ReadPath(const TomlValue& value) {
  std::string name = value.String();
  if (name.size() > PATH_MAX || name.find('\0') != std::string::npos) {
    throw value.Bad("a name may have at most ", PATH_MAX, " bytes, and no NUL");
  }
  return name;
}

}  // namespace reprofarm
