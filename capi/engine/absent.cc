// Stands in for engine.cc in a wheel that was built without the libraries that model/ needs.
#include "base/error.h"
#include "capi/status.h"

namespace {

ReprofarmStatus NoEngine() {
  return reprofarm::capi::StatusOf([] {
    throw reprofarm::Error(
        reprofarm::ErrorKind::kNotFound,
        "this build of reprofarm has no Engine, since it lacked " REPROFARM_MISSING
        "; run deploy/setup.sh in a checkout, and install the package again");
  });
}

}  // namespace

ReprofarmStatus ReprofarmOpenEngine(const ReprofarmEngineOptions*, ReprofarmEngine**) {
  return NoEngine();
}

void ReprofarmCloseEngine(ReprofarmEngine*) {}

ReprofarmStatus ReprofarmEncode(ReprofarmEngine*, const char*, int64_t, const int32_t**, int64_t*) {
  return NoEngine();
}

ReprofarmStatus ReprofarmDecode(ReprofarmEngine*, const int32_t*, int64_t, const char**, int64_t*) {
  return NoEngine();
}

ReprofarmStatus ReprofarmGenerate(ReprofarmEngine*, const ReprofarmSequences*,
                                  const ReprofarmGeneration*) {
  return NoEngine();
}

ReprofarmStatus ReprofarmScore(ReprofarmEngine*, const ReprofarmSequences*, float*) {
  return NoEngine();
}
