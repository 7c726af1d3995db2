#include "dashboard/pages/evidence.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "base/format/printable.h"
#include "base/format/quantities.h"
#include "dashboard/lookups.h"
#include "dashboard/pages/pages.h"
#include "dashboard/pages/values.h"
#include "proto/environment.h"
#include "report/advice.h"
#include "report/finding_text.h"

namespace reprofarm {
namespace {

constexpr int kMostElementsDrawn = 4;
constexpr int kMostSides = 12;

// Bit 0 is the lowest, which is in the last byte.
bool BitOf(const std::string& bytes, int bit) {
  if (bit / 8 >= std::ssize(bytes)) return false;
  return ((static_cast<unsigned char>(bytes[bytes.size() - 1 - (bit / 8)]) >> (bit % 8)) & 1) != 0;
}

// The names and widths of an element's bit fields, the highest first.
std::vector<std::pair<std::string, int>> FieldsOf(const v1::Explanation& explanation, int bits) {
  const std::map<std::string, int> exponent_bits = {{"F64", 11}, {"F32", 8},     {"BF16", 8},
                                                    {"F16", 5},  {"F8_E4M3", 4}, {"F8_E5M2", 5}};
  const auto found =
      exponent_bits.find(explanation.has_output() ? explanation.output().type() : "F32");
  if (found == exponent_bits.end()) return {{"bits", bits}};
  return {{"sign", 1}, {"exponent", found->second}, {"fraction", bits - 1 - found->second}};
}

Values ElementValues(const v1::Explanation& explanation, const v1::Element& element) {
  const int bits = 8 * static_cast<int>(std::min<size_t>(element.xor_mask().size(), 8));
  const auto fields = FieldsOf(explanation, bits);
  const auto line = [&](const std::string& label, const v1::Value& value) {
    Values drawn = Values::array();
    int bit = bits;
    for (const auto& [name, width] : fields) {
      Values digits = Values::array();
      for (int i = 0; i < width && bit > 0; ++i) {
        --bit;
        digits.push_back({{"digit", BitOf(value.bits(), bit) ? "1" : "0"},
                          {"bit", bit},
                          {"differs", BitOf(element.xor_mask(), bit)}});
      }
      drawn.push_back({{"digits", digits}});
    }
    return Values{{"label", label}, {"drawn", drawn}, {"number", ValueText(value)}};
  };
  Values lines = {line("suspect", element.suspect()), line(PeerWord(explanation), element.peer())};
  if (element.has_reference()) lines.push_back(line("reference", element.reference()));
  std::vector<std::string> differing;
  for (int bit = bits - 1; bit >= 0; --bit) {
    if (BitOf(element.xor_mask(), bit)) differing.push_back(Cat(bit));
  }
  return {
      {"place", explanation.has_output() ? Cat("Element [", Join(element.index(), ", "), ']')
                                         : Cat(explanation.sequence() > 0 ? "Position " : "Row ",
                                               element.row(), ", column ", element.column())},
      {"what", differing.size() == 1 ? Cat("bit ", differing[0], " differs")
                                     : Cat(differing.size(), " bits differ")},
      {"ulps", element.has_ulps() ? Count(element.ulps(), "ulp") : ""},
      {"fields", ListValues(fields, [](const auto& field) { return field.first; })},
      {"lines", lines}};
}

// A tile is drawn large enough to be seen, however small its share.
Values MapValues(const v1::DifferenceMap& map) {
  if (map.tiles().empty() || map.rows() <= 0 || map.columns() <= 0) return nullptr;
  constexpr double kWidth = 480;
  constexpr double kLeastSide = 6;
  const auto rows = static_cast<double>(map.rows());
  const auto columns = static_cast<double>(map.columns());
  const double height = std::clamp(kWidth * rows / columns, 24.0, 240.0);
  const auto span = [&](int64_t first, int64_t count, double of, double length) {
    const double start = static_cast<double>(first) / of * length;
    const double size =
        std::max(std::min(static_cast<double>(count) / of * length, length - start), kLeastSide);
    return std::pair(Fixed(std::min(start, length - size), 1), Fixed(size, 1));
  };
  const auto tile = [&](const v1::DifferenceMap::Tile& it) {
    const auto [x, across] = span(it.column(), map.tile_columns(), columns, kWidth);
    const auto [y, down] = span(it.row(), map.tile_rows(), rows, height);
    return Values{{"x", x},
                  {"y", y},
                  {"across", across},
                  {"down", down},
                  {"tip", Cat(Count(it.differing(), "element"), " in the tile from row ", it.row(),
                              ", column ", it.column())}};
  };
  return {{"height", Fixed(height, 0)},
          {"size", Cat(Count(map.rows(), "row"), " × ", Count(map.columns(), "column"))},
          {"tile_size", Cat(map.tile_rows(), " × ", map.tile_columns())},
          {"tiles", ListValues(map.tiles(), tile)}};
}

// The two texts are split where they first differ, but never inside a character.
Values TextValues(const v1::Texts& texts) {
  if (texts.sequence() == 0) return nullptr;
  const std::string& suspect = texts.suspect();
  size_t shared = std::ranges::mismatch(suspect, texts.peer()).in1 - suspect.begin();
  while (shared > 0 && !IsUtf8(suspect.substr(0, shared))) --shared;
  return {{"sequence", texts.sequence()},
          {"prompt", texts.prompt()},
          {"shared", suspect.substr(0, shared)},
          {"suspect_rest", suspect.substr(shared)},
          {"peer_rest", texts.peer().substr(shared)},
          {"are_equal", suspect == texts.peer()}};
}

// The value of --device that opens this very device on its node.
std::string DeviceFlagOf(const v1::Party& party) {
  const std::string& architecture = party.environment().architecture();
  const std::string device = IsGpu(architecture)
                                 ? party.device_id()
                                 : "cpu:" + architecture.substr(architecture.find('-') + 1);
  return IsPlainWord(device) ? device : "DEVICE";
}

Values ExplanationValues(const v1::Finding& finding) {
  if (!finding.has_explanation()) return nullptr;
  const v1::Explanation& explanation = finding.explanation();
  const auto party = [](const v1::Party& it) {
    return it.device().empty() ? Values::array() : Values(PartyLines(it));
  };
  const auto element = [&](const v1::Element& it) { return ElementValues(explanation, it); };
  const int count = explanation.elements_size();
  return {
      {"sentences", ExplanationLines(explanation)},
      {"elements",
       ListValues(explanation.elements() | std::views::take(kMostElementsDrawn), element)},
      {"element_count", count},
      {"table",
       count > kMostElementsDrawn ? TableValues(ElementTable(explanation, count)) : Values()},
      {"map", MapValues(explanation.map())},
      {"texts", TextValues(explanation.texts())},
      {"suspect", party(explanation.suspect())},
      {"peer", IsOwnPeer(explanation) ? Values::array({kOwnPeerText}) : party(explanation.peer())},
      {"can_replay", explanation.has_bundle()},
      {"replay_device", DeviceFlagOf(explanation.suspect())}};
}

// Splits the next step into text and commands, which stand between backticks.
Values NextStepValues(const v1::Finding& finding) {
  const std::vector<std::string> parts = absl::StrSplit(NextStepBesideExplanation(finding), '`');
  Values list = Values::array();
  for (size_t i = 0; i < parts.size(); i += 2)
    list.push_back({{"text", parts[i]}, {"command", i + 1 < parts.size() ? parts[i + 1] : ""}});
  return list;
}

// The digests get their letters by the same rule as in the matrix.
Lettering LettersOf(const v1::Finding& finding) {
  const std::set<std::string> blamed(finding.devices().begin(), finding.devices().end());
  std::string known_answer;
  std::string baseline;
  std::map<std::string, int64_t> devices;
  for (const v1::Side& side : finding.sides()) {
    if (side.known_answer()) known_answer = side.digest();
    if (side.baseline()) baseline = side.digest();
    devices[ShownDigest(side)] += CountUnblamed(side, blamed);
  }
  return {{known_answer, baseline}, devices};
}

}  // namespace

Values EvidenceValues(const v1::Finding& finding) {
  Lettering letters = LettersOf(finding);
  const auto side = [&](const v1::Side& it) {
    Values values = letters.Of(ShownDigest(it));
    values.update(Values{{"who", NamesValues(it.devices(), 6)},
                         {"architectures", Join(it.architectures(), ", ")},
                         {"executions", it.executions()},
                         {"is_known", it.known_answer()},
                         {"is_approved", it.baseline()}});
    return values;
  };
  std::multimap<int64_t, v1::Side> sides;
  for (const v1::Side& it : finding.sides()) sides.emplace(letters.PlaceOf(ShownDigest(it)), it);
  Values values = FindingValues(finding);
  values["sides"] = ListValues(sides | std::views::values | std::views::take(kMostSides), side);
  values["more_sides"] = std::max(finding.sides_size() - kMostSides, 0);
  values["next_step"] = NextStepValues(finding);
  values["explanation"] = ExplanationValues(finding);
  values["waived"] = finding.has_waiver() ? NoteValues(finding.waiver().note()) : Values();
  values["closed"] = finding.has_closed() ? NoteValues(finding.closed()) : Values();
  return values;
}

std::string RenderFinding(const Request& request) {
  const FindingDetail detail = LookUpFinding(request);
  const v1::Finding& finding = detail.finding;
  Values values = EvidenceValues(finding);
  values["changes"] = ListValues(detail.changes, ChangeValues);
  const bool is_pending = finding.explanation().state() == v1::EXPLANATION_STATE_PENDING;
  return FillPage("finding",
                  {.title = Cat("Finding ", finding.id()),
                   .section = "findings",
                   .refresh_seconds = is_pending ? 2 : 30},
                  std::move(values));
}

}  // namespace reprofarm
