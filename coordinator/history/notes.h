// Checks and dates the note that comes with an operator's decision.
#pragma once

#include "base/error.h"
#include "base/format/printable.h"
#include "coordinator/store/store.h"
#include "proto/limits.h"

namespace reprofarm {

// Returns the note with its time set. Throws ErrorKind::kBadInput if it lacks a name or a reason.
inline v1::Note CheckedNote(v1::Note note, Time now) {
  constexpr size_t kMaxNoteBytes = 1000;
  CheckName("who decides", note.by());
  if (note.reason().find_first_not_of(' ') == std::string::npos ||
      note.reason().size() > kMaxNoteBytes) {
    throw BadInput("give a reason of 1 to ", kMaxNoteBytes, " bytes");
  }
  note.set_reason(Printable(note.reason()));
  *note.mutable_at() = ToTimestamp(now);
  return note;
}

inline constexpr const char* kCoordinatorsName = "the coordinator";

inline v1::Note CoordinatorsNote(const std::string& reason, Time now) {
  v1::Note note;
  note.set_by(kCoordinatorsName);
  note.set_reason(reason);
  return CheckedNote(note, now);
}

}  // namespace reprofarm
