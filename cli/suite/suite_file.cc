#include "cli/suite/suite_file.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/embedded.h"
#include "base/format/printable.h"
#include "base/format/quantities.h"
#include "base/format/suggest.h"
#include "cli/config/toml_reader.h"
#include "cli/suite/suite_cases.h"
#include "cli/suite/suite_models.h"
#include "proto/cases/case.h"
#include "proto/enum_words.h"
#include "proto/suite_check.h"

namespace reprofarm {
namespace {

constexpr int64_t kMaxSuiteFileBytes = int64_t{16} << 20;

v1::Agreement ReadAgreement(const TomlValue& table, bool is_command) {
  const std::optional<TomlValue> value = table.Find("agree");
  if (table.Find("tolerance")) {
    if (!value) return v1::AGREEMENT_MODEL;
    if (value->String() == "everywhere")
      throw value->Bad(
          R"(with a "tolerance" the bits need not agree everywhere; leave one of them out)");
  }
  if (!value) return is_command ? v1::AGREEMENT_EVERYWHERE : v1::AGREEMENT_PROMISED;
  const std::string name = value->String();
  if (name == "everywhere") return v1::AGREEMENT_EVERYWHERE;
  if (name == "promised" && !is_command) return v1::AGREEMENT_PROMISED;
  if (name == "architecture" && is_command) return v1::AGREEMENT_ARCHITECTURE;
  if (name == "model" && is_command) return v1::AGREEMENT_MODEL;
  throw value->Bad(R"("agree" must be )",
                   is_command ? R"("architecture", "model")" : R"("promised")",
                   R"( or "everywhere", not ")", name, '"');
}

// It is a number, or a table with "absolute" and "relative".
std::optional<v1::Tolerance> ReadTolerance(const TomlValue& table) {
  const std::optional<TomlValue> value = table.Find("tolerance");
  if (!value) return std::nullopt;
  const auto read = [](const std::optional<TomlValue>& it) {
    const double number = it ? it->Number() : 0;
    if (it && (!std::isfinite(number) || number < 0))
      throw it->Bad("a tolerance must be finite, and 0 or more");
    return number;
  };
  v1::Tolerance tolerance;
  if (value->IsTable()) value->CheckKeys("a tolerance", {"absolute", "relative"});
  tolerance.set_absolute(read(value->IsTable() ? value->Find("absolute") : value));
  if (value->IsTable()) tolerance.set_relative(read(value->Find("relative")));
  return tolerance;
}

// Returns 0 if the table lacks the key.
int64_t ReadMilliseconds(const TomlValue& table, std::string_view key) {
  const std::optional<TomlValue> value = table.Find(key);
  if (!value) return 0;
  const std::string text = value->String();
  return value->Blame([&] { return ParseDuration(text); }).count();
}

double ReadPercentage(const TomlValue& value) {
  if (const std::optional<double> percent = ReadPercent(value)) return *percent / 100;
  throw value.Bad(R"("allow_missing" must be a share of the roster from "0%" to "100%")");
}

// Checks the name, since a misspelt architecture would make the run wait until its deadline.
std::string ReadArchitecture(const TomlValue& value) {
  const std::vector<std::string> cpus = {"x86_64-scalar", "x86_64-avx2", "x86_64-avx512",
                                         "aarch64-scalar", "aarch64-neon"};
  std::string name = value.String();
  const bool is_gpu = name.starts_with("sm_") && name.size() > 4 &&
                      name.find_first_not_of("0123456789", 3) == std::string::npos;
  if (is_gpu || std::ranges::find(cpus, name) != cpus.end()) return name;
  throw value.Bad("unknown architecture \"", name,
                  "\"; write a GPU's as sm_90, and a CPU's as one of ", Join(cpus, ", "));
}

v1::Requirements ReadRequirements(const TomlValue& table) {
  table.CheckKeys("[require]", {"architectures", "devices", "allow_missing", "within", "baseline"});
  v1::Requirements require;
  if (const auto list = table.Find("architectures")) {
    for (const TomlValue& value : list->Items()) require.add_architectures(ReadArchitecture(value));
  }
  if (const auto devices = table.Find("devices"))
    require.set_devices(devices->Integer(1, kMaxDimension));
  if (const auto share = table.Find("allow_missing"))
    require.set_allow_missing(ReadPercentage(*share));
  if (const auto baseline = table.Find("baseline")) require.set_baseline(baseline->Bool());
  require.set_within_ms(ReadMilliseconds(table, "within"));
  return require;
}

// The key, if any, in which a table contradicts an earlier one with the same case.
const char* ConflictingKey(const v1::SuiteCase& earlier, v1::Agreement agree,
                           const std::optional<v1::Tolerance>& tolerance, bool allow_nan) {
  if (earlier.agree() != agree && !IsReproducible(earlier.spec().arithmetic())) return "agree";
  if (earlier.has_tolerance() != tolerance.has_value() ||
      (tolerance && earlier.tolerance().SerializeAsString() != tolerance->SerializeAsString())) {
    return "tolerance";
  }
  return earlier.allow_nan() != allow_nan ? "allow_nan" : nullptr;
}

class SuiteReader {
 public:
  SuiteReader(const Path& path, const ModelLookup& lookup)
      : path_(path), models_(path.parent_path(), lookup) {}

  LoadedSuite Read(const TomlValue& root) && {
    root.CheckKeys("the suite", {"name", "select", "open_for", "every", "fail_on", "require",
                                 "gemm", "operation", "model", "command", "screen", "memory"});
    v1::Suite& suite = loaded_.suite;
    const std::optional<TomlValue> name = root.Find("name");
    suite.set_name(name ? name->String() : Printable(path_.stem().string(), 100));
    name.value_or(root).Blame([&] { CheckName("the suite's name", suite.name()); });
    if (const auto select = root.Find("select")) {
      for (const auto& [label, value] : select->Members())
        (*suite.mutable_select())[label] = value.String();
    }
    suite.set_open_for_ms(ReadMilliseconds(root, "open_for"));
    suite.set_every_ms(ReadMilliseconds(root, "every"));
    if (const auto kinds = root.Find("fail_on")) {
      for (const TomlValue& kind : kinds->Items()) {
        const std::string word = kind.String();
        suite.add_fail_on(kind.Blame([&] { return FromWord<v1::FindingKind>(word); }));
      }
    }
    if (const auto require = root.Find("require"))
      *suite.mutable_require() = ReadRequirements(*require);
    const auto tables = [&](const char* key) {
      const std::optional<TomlValue> found = root.Find(key);
      return found ? found->Items() : std::vector<TomlValue>();
    };
    for (const TomlValue& table : tables("gemm"))
      AddCases(table, ReadGemmCases(table, path_.parent_path(), loaded_.tensor_files));
    for (const TomlValue& table : tables("operation")) AddCases(table, ReadOperationCases(table));
    for (const TomlValue& table : tables("model")) ReadModel(table);
    for (const TomlValue& table : tables("command")) AddCases(table, ReadCommandCases(table));
    for (const TomlValue& table : tables("screen")) AddCases(table, ReadScreenCases(table));
    for (const TomlValue& table : tables("memory")) AddCases(table, ReadMemoryCases(table));
    root.Blame([&] { CheckSuite(suite); });
    loaded_.model_roots = models_.roots();
    return std::move(loaded_);
  }

 private:
  void ReadModel(const TomlValue& table) {
    std::vector<std::string> keys = SuiteModels::Keys();
    keys.insert(keys.end(), {"arithmetic", "batch", "prefill_chunk", "cache", "threads", "repeats",
                             "soak", "pulse", "agree"});
    RefuseAllowNan(table);
    table.CheckKeys("[[model]]", keys);
    std::vector<v1::Case> cases = ReadArithmetics(table);
    const v1::ModelCase model = models_.Read(table);
    for (v1::Case& spec : cases) SetModel(model, spec);
    AddCases(table, cases);
  }

  // A case that comes twice is merged, with the variations of both and the larger repeats and soak.
  void AddCases(const TomlValue& table, const std::vector<v1::Case>& cases) {
    const std::optional<TomlValue> repeats_key = table.Find("repeats");
    const auto repeats =
        static_cast<int32_t>(repeats_key ? repeats_key->Integer(1, kMaxRepeats) : 1);
    const std::vector<v1::Variation> variations = ReadVariations(table);
    const v1::Agreement agree = ReadAgreement(table, KindOf(cases.front()).IsUsersProgram());
    const std::optional<TomlValue> allow_nan_key = table.Find("allow_nan");
    const bool allow_nan = allow_nan_key && allow_nan_key->Bool();
    const std::optional<v1::Tolerance> tolerance = ReadTolerance(table);
    const int64_t soak_ms = ReadMilliseconds(table, "soak");
    if (soak_ms > kMaxSoakMilliseconds) throw table.Get("soak").Bad("a soak lasts at most 30d");
    const int64_t pulse_ms = ReadMilliseconds(table, "pulse");
    if (pulse_ms > 0 && (soak_ms == 0 || pulse_ms > kMaxPulseMilliseconds))
      throw table.Get("pulse").Bad(R"(a "pulse" lasts at most 30s, and needs a "soak")");
    combinations_ += std::ssize(cases) * std::ssize(variations);
    if (combinations_ > kMaxSuiteVariations) {
      throw table.Bad("the suite has more than the limit of ", kMaxSuiteVariations,
                      " cases and variations");
    }
    for (v1::Case spec : cases) {
      const Digest id = CaseId(spec);
      const bool is_fresh = SeedOf(spec) == kFreshSeed;
      if (is_fresh) SetSeed(0, spec);
      table.Blame([&] { CheckCase(spec); });
      v1::SuiteCase*& suite_case = cases_[id];
      if (suite_case == nullptr) {
        suite_case = loaded_.suite.add_cases();
      } else if (const char* key = ConflictingKey(*suite_case, agree, tolerance, allow_nan)) {
        throw table.Bad(CaseName(spec), " is in an earlier table with another \"", key,
                        "\"; give both the same");
      }
      *suite_case->mutable_spec() = spec;
      suite_case->set_agree(agree);
      if (tolerance) *suite_case->mutable_tolerance() = *tolerance;
      suite_case->set_allow_nan(allow_nan);
      suite_case->set_fresh_seed(is_fresh);
      if (is_fresh) table.Blame([&] { CheckFreshSeed(*suite_case); });
      suite_case->set_pulse_ms(std::max(suite_case->pulse_ms(), pulse_ms));
      suite_case->set_repeats(std::max(suite_case->repeats(), repeats));
      suite_case->set_soak_ms(std::max(suite_case->soak_ms(), soak_ms));
      for (const v1::Variation& variation : variations) {
        if (variations_.emplace(id, VariationName(variation)).second) {
          *suite_case->add_variations() = variation;
        }
      }
    }
  }

  const Path& path_;
  SuiteModels models_;
  LoadedSuite loaded_;
  int64_t combinations_ = 0;  // Cases times variations, including duplicates.
  std::map<Digest, v1::SuiteCase*> cases_;
  std::set<std::pair<Digest, std::string>> variations_;
};

}  // namespace

LoadedSuite LoadSuite(const Path& path, const ModelLookup& lookup) {
  const std::string name = path.empty() ? "quick" : path.string();
  const std::vector<std::string> built_in = {"quick", "nightly", "soak", "cublas"};
  const bool is_built_in = std::ranges::count(built_in, name) > 0 &&
                           (path.empty() || !Exists(path) || std::filesystem::is_directory(path));
  if (!is_built_in && path == path.stem() && !Exists(path)) {
    throw BadInput("there is no file or built-in suite \"", name, '"', Suggest(name, built_in));
  }
  const TomlValue root =
      is_built_in
          ? TomlValue::Parse(EmbeddedFile(Cat("deploy/suites/", name, ".toml")), name + ".toml")
          : TomlValue::Parse(ReadFile(path, kMaxSuiteFileBytes), name);
  return SuiteReader(path, lookup).Read(root);
}

}  // namespace reprofarm
