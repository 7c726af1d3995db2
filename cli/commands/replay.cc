#include <iostream>
#include <nlohmann/json.hpp>

#include "agent/worker/drill.h"
#include "base/format/printable.h"
#include "cli/commands/commands.h"
#include "cli/flags/device_flags.h"
#include "cli/progress_line.h"
#include "coordinator/diagnosis/elements.h"
#include "replay/bundle_file.h"
#include "replay/record.h"
#include "report/finding_terminal.h"
#include "report/finding_text.h"
#include "report/json.h"

namespace reprofarm {
namespace {

// Runs a bundle's operation on one device.
class Replay {
 public:
  Replay(Backend& backend, const v1::Bundle& bundle, Drill drill)
      : bundle_(bundle),
        drill_(std::move(drill)),
        runner_(backend, bundle.record().arithmetic()),
        operation_(Restore(bundle.record(), runner_)),
        output_(OutputOf(operation_)),
        overwritten_(OverwrittenInput(operation_)),
        initial_(runner_.NewMatrix(overwritten_.rows, overwritten_.columns)) {
    backend.Repack(overwritten_.AsTensor(), initial_.AsTensor());
  }

  // Runs the operation once. Returns what was wrong, or an empty text if nothing was.
  std::string Launch() {
    Backend& backend = runner_.backend();
    drill_.BeginExecution();
    Poison(backend, output_);
    backend.Repack(initial_.AsTensor(), overwritten_.AsTensor());
    runner_.Run(operation_);
    Corrupt();
    const std::vector<uint64_t> fingerprints = backend.FingerprintRows(output_.AsTensor());
    if (fingerprints == first_) return "";
    if (std::string fault = CheckElements(); !fault.empty()) return fault;
    if (!first_.empty()) return "its output differs from that of the first launch";
    first_ = fingerprints;
    return "";
  }

 private:
  // Applies the drill. An aimed one can hit only the disputed row, as no other's position is known.
  void Corrupt() const {
    const v1::Explanation& explanation = bundle_.explanation();
    const TokenId token{.position = static_cast<int32_t>(explanation.elements(0).row())};
    drill_.Corrupt(runner_.backend(), output_);
    drill_.Corrupt(runner_.backend(), {.layer = explanation.layer(),
                                       .operation = explanation.operation(),
                                       .output = output_.Rows(bundle_.record().places(0).row(), 1),
                                       .tokens = {&token, 1}});
  }

  // A product with no promised bits fails only if it repeats all of the suspect's.
  std::string CheckElements() const {
    const std::vector<uint32_t> bits = ReadPlaces(runner_.backend(), output_, bundle_.record());
    bool are_all_the_suspects = true;
    for (int i = 0; i < std::ssize(bits); ++i) {
      const v1::Element& element = bundle_.explanation().elements(i);
      const v1::Value value = kBinary32.ValueOf(bits[i]);
      are_all_the_suspects = are_all_the_suspects && value.bits() == element.suspect().bits();
      if (!HasPromisedBits(bundle_.spec(), bundle_.record()) ||
          value.bits() == element.reference().bits())
        continue;
      return Cat("element ", element.row(), ", ", element.column(), " is ", ValueText(value),
                 ", and must be ", ValueText(element.reference()));
    }
    return are_all_the_suspects ? "it gives the suspect's bits" : "";
  }

  const v1::Bundle& bundle_;
  Drill drill_;
  OperationRunner runner_;
  Operation operation_;
  Matrix output_;
  Matrix overwritten_;
  Matrix initial_;  // What the output holds before a launch: poison, or an operand.
  std::vector<uint64_t> first_;
};

class ReplayCommand final : public Command {
 public:
  Help Describe() const override {
    return {
        .name = "replay",
        .summary = "Run a bundle's operation on a device, with no coordinator; exit 1 if it fails",
        .example = "reprofarm replay 12-1.bundle --device cuda:0 --until-fail --for 10m"};
  }

  void Declare(Flags& flags) override {
    flags.Text("BUNDLE", "FILE", "From `reprofarm explain --bundle`", file_).Required();
    device_.Declare(flags);
    flags.Switch("--until-fail", "Launch it again and again, until it fails or is interrupted",
                 until_fail_);
    flags.Time("--for", "The longest that --until-fail goes on", limit_);
    flags.Add("--inject", "FAULT", "A fire drill, as for an agent",
              [this](const std::string& text) { drill_ = Drill(text); });
    flags.Json(json_);
  }

  ExitCode Run() override {
    if (limit_ && !until_fail_) throw BadInput("--for needs --until-fail");
    const v1::Bundle bundle = ReadBundle(file_);
    const StopSignal stop;
    const std::unique_ptr<Backend> backend = device_.Open();
    MatchTensorCores(bundle.record(), *backend);
    if (!json_) PrintContents(bundle);
    Replay replay(*backend, bundle, drill_);
    const auto start = SteadyClock::now();
    int64_t launches = 0;
    std::string fault;
    for (ProgressLine line; fault.empty(); line.Show(Cat("launch ", launches))) {
      if (launches > 0 && (!until_fail_ || stop.Raised())) break;
      if (launches > 0 && limit_ && SteadyClock::now() - start >= *limit_) break;
      fault = replay.Launch();
      ++launches;
    }
    PrintResult(bundle, backend->info(), launches, fault);
    return fault.empty() ? ExitCode::kPass : ExitCode::kFail;
  }

 private:
  static void PrintContents(const v1::Bundle& bundle) {
    std::cout << Cat("Finding ", Printable(bundle.finding()), '\n');
    for (const std::string& line : ExplanationLines(bundle.explanation()))
      std::cout << Cat(Printable(line), '\n');
    std::cout << FormatExplanation(bundle.explanation()) << '\n' << std::flush;
  }

  void PrintResult(const v1::Bundle& bundle, const DeviceInfo& device, int64_t launches,
                   const std::string& fault) const {
    if (json_) {
      std::cout << JsonText(nlohmann::ordered_json{{"verdict", fault.empty() ? "pass" : "fail"},
                                                   {"launches", launches},
                                                   {"fault", fault},
                                                   {"device", device.id},
                                                   {"finding", bundle.finding()},
                                                   {"spec", ToJson(bundle.spec())},
                                                   {"explanation", ToJson(bundle.explanation())}});
    } else if (fault.empty()) {
      std::cout << Cat("PASS: it did not fail on ", device.id, ", up to launch ", launches, ".\n");
    } else {
      std::cout << Cat("FAIL: in launch ", launches, " on ", device.id, ", ", fault, ".\n");
    }
  }

  std::string file_;
  DeviceFlags device_;
  bool until_fail_ = false;
  std::optional<Duration> limit_;
  Drill drill_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeReplayCommand() { return std::make_unique<ReplayCommand>(); }

}  // namespace reprofarm
