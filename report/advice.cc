#include "report/advice.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "kernels/arithmetic.h"

namespace reprofarm {
namespace {

std::string BaselineAdvice(const v1::Finding& finding) {
  return Cat("Compare run ", finding.last_run(),
             " with the approved run, which `reprofarm baseline list` names. If the change was "
             "meant, run `reprofarm baseline approve ",
             finding.last_run(), " --reason 'finding ", finding.id(), " was meant'`.");
}

// The program may be at fault, so this never advises taking a card out of service.
std::string AdviceForCommand(const v1::Finding& finding) {
  switch (finding.kind()) {
    case v1::FINDING_KIND_DEVICE_ERROR:
      return "Read the end of the command's log, which the report has.";
    case v1::FINDING_KIND_INPUT_MISMATCH:
      return "Give every node the same program and the same model, under the same argv.";
    case v1::FINDING_KIND_REGRESSION:
      return BaselineAdvice(finding);
    case v1::FINDING_KIND_ARCHITECTURE_DIVERGENCE:
      return "For equal bits from a PyTorch model, call `reprofarm.patch(model)`. If the program "
             "need not agree across architectures, set `agree`, or a `tolerance` that is wide "
             "enough.";
    default:
      if (finding.kind() == v1::FINDING_KIND_UNSTABLE && finding.devices().empty())
        return "Make the program repeat itself. For a PyTorch model, call "
               "`reprofarm.patch(model)`.";
      if (!finding.settings().empty()) {
        return "Give every node the same settings. For equal bits from a PyTorch model under any "
               "of them, call `reprofarm.patch(model)`.";
      }
      return "If the nightly suite passes there, suspect the program first.";
  }
}

std::string QuarantineAdvice(const v1::Finding& finding) {
  const std::string& id = finding.id();
  const bool is_one = finding.devices_size() == 1;
  const bool is_named = is_one && IsPlainWord(finding.devices(0));
  const std::string whom = is_named ? finding.devices(0) : Cat("--finding ", id);
  const char* them = is_one ? "it" : "them";
  return Cat("Take ", them, " out of service with `reprofarm device quarantine ", whom,
             " --reason 'finding ", id, "'`, and soak ", them, " with `reprofarm run soak ",
             is_named ? "--only " : "", whom, "`.",
             finding.explanation().has_bundle() ? Cat(" `reprofarm explain ", id, " --bundle ", id,
                                                      ".bundle` writes a bundle for the vendor.")
                                                : "");
}

}  // namespace

std::string NextStepBesideExplanation(const v1::Finding& finding) {
  if (!finding.command().empty()) return AdviceForCommand(finding);
  const bool blames = !finding.devices().empty();
  if (finding.topic() == v1::TOPIC_CARD_REPORTS)
    return "Read the node's kernel log; a reset completes a pending remap. " +
           QuarantineAdvice(finding);
  if (IsAboutALibrary(finding) && std::ranges::any_of(finding.sides(), &v1::Side::known_answer))
    return "If the nightly suite passes there, suspect the library or the driver, and not the "
           "card.";
  switch (finding.kind()) {
    case v1::FINDING_KIND_DEVICE_ERROR:
      return "Read its agent's log, and look for Xid errors in the node's kernel log.";
    case v1::FINDING_KIND_SLOW_DEVICE:
      return "Check its cooling, its clocks and what else runs on the node.";
    case v1::FINDING_KIND_INPUT_MISMATCH:
      return finding.topic() == v1::TOPIC_MODEL_FILES
                 ? "Copy the model to those nodes again."
                 : "Test the memory of the devices that differ, and their nodes' disks.";
    case v1::FINDING_KIND_REGRESSION:
      return blames ? "Suspect the build, or a driver that all share." : BaselineAdvice(finding);
    default:
      break;
  }
  if (finding.explanation().has_bundle() &&
      finding.explanation().ruling() == v1::RULING_UNDECIDED && IsAboutALibrary(finding)) {
    return "For equal bits, use ordered, integer or block arithmetic.";
  }
  if (!blames) return "Run the case on another card too.";
  if (finding.kind() == v1::FINDING_KIND_VARIATION_DIVERGENCE) {
    return "Look for the operation that depends on the variation.";
  }
  if (finding.kind() == v1::FINDING_KIND_UNSTABLE ||
      finding.kind() == v1::FINDING_KIND_DEVICE_FAULT) {
    return QuarantineAdvice(finding);
  }
  const bool is_one_card = std::ranges::all_of(finding.suspects(), &v1::Suspect::is_own_fault);
  return Cat("Suspect its driver and libraries",
             is_one_card ? ", or the card, which has no peer." : ".");
}

std::string NextStep(const v1::Finding& finding) {
  std::string step = NextStepBesideExplanation(finding);
  const std::string explain = Cat("`reprofarm explain ", finding.id());
  if (finding.explanation().elements().empty() || step.find(explain) != std::string::npos)
    return step;
  return Cat(step, ' ', explain, "` shows the elements that differ.");
}

bool IsAboutALibrary(const v1::Finding& finding) {
  return finding.topic() == v1::TOPIC_OUTPUTS && finding.units().empty() &&
         std::ranges::all_of(finding.arithmetics(), IsVendors);
}

bool IsPlainWord(std::string_view text) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view("-_.:@+").find(c) != std::string_view::npos;
  };
  return !text.empty() && text.front() != '-' && std::ranges::all_of(text, is_plain);
}

}  // namespace reprofarm
