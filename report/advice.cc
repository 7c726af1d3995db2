#include "report/advice.h"

#include <algorithm>

#include "base/text.h"

namespace reprofarm {
namespace {

// The program may be at fault, so this never advises taking a card out of service.
std::string NextStepForCommand(const v1::Finding& finding, const std::string& explain) {
  switch (finding.kind()) {
    case v1::FINDING_KIND_DEVICE_ERROR:
      return "Read the end of the command's log, which the report has.";
    case v1::FINDING_KIND_INPUT_MISMATCH:
      return "Give every node the same program, under the same argv.";
    case v1::FINDING_KIND_REGRESSION:
      return "See what changed with `reprofarm compare`. If it was meant, approve this run as the "
             "baseline.";
    case v1::FINDING_KIND_ARCHITECTURE_DIVERGENCE:
      return Cat("See ", explain,
                 ". If the program need not agree across architectures, set `agree`.");
    default:
      if (finding.kind() == v1::FINDING_KIND_UNSTABLE && finding.devices().empty())
        return Cat("Make the program repeat itself. See ", explain, " for where it does not.");
      return Cat("See ", explain,
                 ". If the nightly suite passes there, suspect the program first.");
  }
}

}  // namespace

std::string NextStep(const v1::Finding& finding) {
  const std::string device = finding.devices().empty() ? "" : finding.devices(0);
  const auto explain_with = [&](std::string_view flags) {
    return Cat("`reprofarm explain ", finding.id(), flags, '`');
  };
  const std::string explain = explain_with("");
  if (!finding.command().empty()) return NextStepForCommand(finding, explain);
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
      return Cat("See what changed with `reprofarm compare`. ",
                 device.empty() ? "If it was meant, approve this run as the baseline."
                                : "Suspect the build or a driver that all share.");
    default:
      break;
  }
  if (finding.explanation().has_bundle() &&
      finding.explanation().ruling() == v1::RULING_UNDECIDED) {
    return "For equal bits, use ordered, integer or block arithmetic.";
  }
  if (device.empty()) return Cat("Run the case on another card too, and see ", explain, '.');
  if (finding.kind() == v1::FINDING_KIND_VARIATION_DIVERGENCE) {
    return Cat("See ", explain, " for the operation that depends on the variation.");
  }
  if (finding.kind() == v1::FINDING_KIND_UNSTABLE ||
      finding.kind() == v1::FINDING_KIND_DEVICE_FAULT) {
    return Cat("Take it out of service with `reprofarm device quarantine ", device,
               "`, and soak it. ", explain_with(" --bundle FILE"),
               " writes a bundle for its vendor.");
  }
  const bool is_one_card = std::ranges::all_of(finding.suspects(), &v1::Suspect::is_own_fault);
  return Cat("Suspect its driver and libraries",
             is_one_card ? ", or the card, which has no peer" : "", ". See ", explain,
             " for the operation.");
}

}  // namespace reprofarm
