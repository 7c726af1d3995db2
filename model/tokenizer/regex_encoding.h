// Makes Oniguruma classify characters by Unicode 16, as the copy inside the tokenizers library
// does. The distributions' copies know only Unicode 14 or 15.
#pragma once

#include <oniguruma.h>

namespace reprofarm {

// Returns UTF-8 with the newer characters added to its properties and its case pairs. Compiling
// fails with ONIGERR_INVALID_ARGUMENT for a property outside kPatternProperties. The first call
// initializes Oniguruma. Any thread may call this.
OnigEncoding Unicode16Encoding();

}  // namespace reprofarm
