#include "coordinator/store/store.h"

#include "coordinator/store/schema.h"

namespace reprofarm {

Store::Store(const Path& path, Database::Mode mode) : database_(path, mode) {
  if (mode == Database::Mode::kWriter) Migrate(database_, path);
}

int64_t Store::Bytes() {
  return database_.Integer("PRAGMA page_count").value_or(0) *
         database_.Integer("PRAGMA page_size").value_or(0);
}

}  // namespace reprofarm
