#include "agent/workloads/command.h"

#include <fstream>
#include <map>
#include <optional>
#include <ranges>
#include <set>

#include "agent/programs/output_probe.h"
#include "agent/programs/program_monitor.h"
#include "base/system/process.h"
#include "model/checkpoint/file_hash.h"
#include "proto/outputs.h"

namespace reprofarm {
namespace {

namespace fs = std::filesystem;

// Returns the relative paths of a folder's files. It skips Python's caches, which come and go.
std::set<std::string> FilesUnder(const Path& folder) {
  std::set<std::string> names;
  for (fs::recursive_directory_iterator
           entry(folder, fs::directory_options::follow_directory_symlink),
       end;
       entry != end; ++entry) {
    if (entry->path().filename() == "__pycache__") entry.disable_recursion_pending();
    if (!entry->is_directory()) names.insert(entry->path().lexically_relative(folder).string());
  }
  return names;
}

// Returns the file's distinct lines, sorted and joined with commas.
std::string ReadNotes(const Path& file) {
  if (!fs::is_regular_file(fs::symlink_status(file))) return "";
  constexpr int64_t kMaxFileBytes = 1 << 20;
  const std::string text = ReadFile(file, kMaxFileBytes);
  std::set<std::string> lines;
  for (const auto line : std::views::split(text, '\n')) {
    if (!line.empty()) lines.emplace(line.begin(), line.end());
  }
  return Join(lines, ", ");
}

void FlipLowestBit(const std::vector<OutputSlice>& slices) {
  const auto slice = std::ranges::find_if(slices, [](const auto& it) { return it.bytes > 0; });
  const auto flipped = static_cast<char>(InputFile(slice->file).Read(slice->offset, 1)[0] ^ 1);
  std::fstream(slice->file, std::ios::in | std::ios::out).seekp(slice->offset).put(flipped);
}

// Gives the outputs their bytes while there is room: small ones first, and then logits.
void AddValues(WrittenOutputs& outputs, int64_t room) {
  constexpr int64_t kSmallBytes = 64 << 10;
  std::multimap<std::pair<bool, bool>, int> order;
  for (int i = 0; i < outputs.transcript.outputs_size(); ++i) {
    const OutputSlice& slice = outputs.slices[i];
    if (IsRecordedDigest(slice.output)) continue;
    order.emplace(std::pair(slice.bytes > kSmallBytes, !HoldsLogits(slice.output)), i);
  }
  for (const auto& [rank, i] : order) {
    const OutputSlice& slice = outputs.slices[i];
    v1::Output& output = *outputs.transcript.mutable_outputs(i);
    output.set_values(InputFile(slice.file).Read(slice.offset, std::min(room, slice.bytes)));
    output.set_has_all_values(slice.bytes <= room);
    room -= std::ssize(output.values());
  }
}

class CommandWorkload final : public Workload {
 public:
  CommandWorkload(const DeviceInfo& device, const v1::Task& task, const internal::Program& program,
                  const Path& scratch, const Progress& progress)
      : name_(task.spec().command().name()),
        task_(task),
        scratch_(fs::absolute(scratch)),
        progress_(progress) {
    const v1::CommandCase& command = task.spec().command();
    *launch_.mutable_program() = program;
    auto& variables = *launch_.mutable_variables();
    variables["CUDA_VISIBLE_DEVICES"] = device.is_gpu ? device.id : "";
    variables["REPROFARM_CREDENTIALS"] = "";
    variables["REPROFARM_DEVICE"] = device.id;
    variables["REPROFARM_FOCUS"] = task.probe().focus();
    variables["REPROFARM_PARAMETERS"] = command.parameters().empty() ? "{}" : command.parameters();
  }
  ~CommandWorkload() override { ClearScratch(); }

  std::string Library() const override { return versions_; }
  std::string NotedInputs() const override { return noted_inputs_.value_or(""); }

  Digest InputDigest() override {
    Sha256 hash;
    const auto add = [&](const std::string& text) { hash.Add(Cat(text.size(), ':', text)); };
    for (const std::string& argument : launch_.program().argv()) add(argument);
    for (const Path input : launch_.program().inputs()) {
      hash.Add("\n");
      const bool is_folder = fs::is_directory(input);
      for (const std::string& name : is_folder ? FilesUnder(input) : std::set<std::string>{""}) {
        add(name);
        add(CachedFileHash(InputFile(is_folder ? input / name : input), progress_));
      }
    }
    return hash.Finish();
  }

  double WarmUp() override { return 0; }

  double Execute(Drill& drill, Tally& tally) override {
    WrittenOutputs outputs = Run(drill);
    const Digest digest = DigestOfOutputs(outputs.transcript);
    tally.AddNanOutput(outputs.nan_output);
    AddValues(outputs, task_.wants_values() ? kMaxValueBytes : kUsualValueBytes);
    tally.AddTranscript(std::move(outputs.transcript));
    tally.AddDigest(digest);
    return microseconds_;
  }

  v1::ProbeResult Probe(Backend& /*backend*/, const v1::Task& task, Drill& drill) override {
    return ProbeOutputs(task.probe(), [&] { return Run(drill); });
  }

 private:
  void ClearScratch() const {
    std::error_code ignored;
    fs::remove_all(scratch_, ignored);
  }

  // The folder has a new name each time, as an abandoned program may still be dying.
  WrittenOutputs Run(Drill& drill) {
    drill.BeginExecution();
    ClearScratch();
    const Path folder = scratch_ / RandomHex(8);
    for (const Path& level : {scratch_.parent_path(), scratch_, folder, folder / "output"}) {
      CreatePrivateFolder(level);
    }
    launch_.set_folder(folder.string());
    (*launch_.mutable_variables())["REPROFARM_OUTPUT"] = (folder / "output").string();
    (*launch_.mutable_variables())["REPROFARM_VERSIONS"] = (folder / "versions").string();
    (*launch_.mutable_variables())["REPROFARM_INPUTS"] = (folder / "inputs").string();

    const SteadyClock::time_point start = SteadyClock::now();
    const v1::Problem problem = RunMonitored(launch_, progress_);
    drill.Delay();
    microseconds_ = std::chrono::duration<double, std::micro>(SteadyClock::now() - start).count();
    const std::vector<std::string> log(problem.log().begin(), problem.log().end());
    if (!problem.reason().empty()) {
      throw CommandFailure(problem.kind(), Cat("command ", name_, ' ', problem.reason()), log);
    }
    try {
      versions_ = ReadNotes(folder / "versions");
      if (versions_.size() > kMaxLibraryBytes)
        throw BadInput("its versions and settings take more than ", kMaxLibraryBytes, " bytes");
      if (!noted_inputs_) noted_inputs_ = ReadNotes(folder / "inputs");
      return ReadOutputs(folder / "output", drill);
    } catch (const std::bad_alloc&) {
      throw;  // That is no fault of the outputs.
    } catch (const std::exception& error) {
      std::string cause = error.what();
      const std::string prefix = (folder / "").string();
      if (cause.starts_with(prefix)) cause.erase(0, prefix.size());
      throw CommandFailure(v1::PROBLEM_KIND_FAILED,
                           Cat("the outputs of command ", name_, " cannot be used: ", cause), log);
    }
  }

  WrittenOutputs ReadOutputs(const Path& folder, const Drill& drill) const {
    constexpr int64_t kStepBytes = 4 << 20;
    WrittenOutputs outputs{.slices = ListOutputs(folder)};
    if (const std::string& focus = task_.probe().focus(); !focus.empty()) {
      const std::string file = focus.substr(0, focus.find(".safetensors:")) + ".safetensors:";
      std::erase_if(outputs.slices,
                    [&](const OutputSlice& it) { return !it.output.name().starts_with(file); });
      if (outputs.slices.empty()) throw BadInput("it did not write ", file, " again");
    }
    // A flip may damage a file's header, so the search for a NaN comes before it.
    const auto with_nan = std::ranges::find_if(
        outputs.slices, [&](const OutputSlice& slice) { return HoldsNan(slice, progress_); });
    if (with_nan != outputs.slices.end()) outputs.nan_output = with_nan->output.name();
    drill.Corrupt([&] { FlipLowestBit(outputs.slices); });
    for (const OutputSlice& slice : outputs.slices) {
      const InputFile file(slice.file);
      Sha256 hash;
      for (int64_t at = 0; at < slice.bytes; at += kStepBytes) {
        progress_("hashing an output", at, slice.bytes);
        hash.Add(file.Read(slice.offset + at, std::min(kStepBytes, slice.bytes - at)));
      }
      (*outputs.transcript.add_outputs() = slice.output).set_digest(hash.Finish());
    }
    if (outputs.transcript.ByteSizeLong() > kMaxOutputListBytes) {
      throw BadInput("their names and shapes take more than ", kMaxOutputListBytes >> 20, " MiB");
    }
    return outputs;
  }

  std::string name_;
  const v1::Task& task_;
  Path scratch_;
  const Progress& progress_;
  internal::Launch launch_;
  std::optional<std::string> noted_inputs_;
  // These describe the last execution.
  std::string versions_;
  double microseconds_ = 0;
};

}  // namespace

std::unique_ptr<Workload> MakeCommandWorkload(const DeviceInfo& device, const v1::Task& task,
                                              const internal::Programs& programs,
                                              const Path& scratch, const Progress& progress) {
  const v1::CommandCase& command = task.spec().command();
  const auto program = programs.by_name().find(command.name());
  if (program == programs.by_name().end()) {
    throw Error(ErrorKind::kNotFound, "its agent's --config has no [commands.", command.name(),
                ']');
  }
  return std::make_unique<CommandWorkload>(device, task, program->second, scratch, progress);
}

}  // namespace reprofarm
