#include "replay/bundle_file.h"

#include "base/sealed.h"
#include "replay/record.h"

namespace reprofarm {
namespace {

constexpr std::string_view kKind = "reprofarm bundle ";
constexpr std::string_view kHeading = "reprofarm bundle 1\n";
constexpr int64_t kMaxFileBytes = int64_t{64} << 20;

v1::Bundle Parse(std::string_view contents) {
  if (!contents.starts_with(kKind))
    throw BadInput("is not a bundle; `reprofarm explain --bundle` writes one");
  const std::optional<std::string> body = Unseal(contents, kHeading);
  v1::Bundle bundle;
  if (!body || !bundle.ParseFromString(*body)) {
    throw BadInput(contents.starts_with(kHeading)
                       ? "is damaged or cut short; copy it again, as binary"
                       : "has a format that this release does not know");
  }
  CheckRecord(bundle.record());
  if (bundle.explanation().elements_size() < bundle.record().places_size()) {
    throw BadInput("lacks the values of its elements");
  }
  return bundle;
}

}  // namespace

void WriteBundle(const Path& path, const v1::Bundle& bundle) {
  WriteSealed(path, kHeading, bundle.SerializeAsString());
}

v1::Bundle ReadBundle(const Path& path) {
  const std::string contents = ReadFile(path, kMaxFileBytes);
  try {
    return Parse(contents);
  } catch (const Error& error) {
    throw BadInput(path.string(), ": ", error.what());
  }
}

}  // namespace reprofarm
