#include "cli/client/baselines_file.h"

#include <nlohmann/json.hpp>

#include "base/crypto.h"
#include "base/format/hex.h"
#include "base/json_reader.h"
#include "report/json.h"

namespace reprofarm {
namespace {

constexpr int64_t kFormat = 1;

Digest ReadDigest(const JsonValue& value) {
  Digest digest = FromHex(value.String()).value_or("");
  if (digest.size() != kDigestBytes) throw value.Bad("must be ", 2 * kDigestBytes, " hex digits");
  return digest;
}

}  // namespace

void WriteBaselines(const Path& path, const v1::BaselineList& list) {
  nlohmann::ordered_json json = {{"format", kFormat}};
  json.update(ToJson(list));
  WriteFile(path, {JsonText(json)});
}

v1::BaselineList ReadBaselines(const Path& path) {
  const JsonValue json = JsonValue::Read(path);
  json.Get("format").Integer(kFormat, kFormat);
  v1::BaselineList list;
  for (const JsonValue& item : json.Get("baselines").Items()) {
    v1::Baseline& baseline = *list.add_baselines();
    baseline.set_case_id(ReadDigest(item.Get("case_id")));
    baseline.set_case_(item.Get("case").String());
    baseline.set_group(item.Get("group").String());
    baseline.set_digest(ReadDigest(item.Get("digest")));
  }
  return list;
}

}  // namespace reprofarm
