// Checks, issues and revokes the tokens that callers present.
#pragma once

#include <string>

#include "coordinator/store/store.h"

namespace reprofarm {

// Returns the token's id. Throws ErrorKind::kDenied unless it has this role; an operator is a
// viewer too.
int64_t Authorize(Store& store, const std::string& token, v1::Role role);

v1::IssuedToken IssueToken(Store& store, const v1::TokenRequest& request, Time now);

// The caller must void the secrets of the token's devices, and disconnect them.
v1::Token RevokeToken(Store& store, const v1::TokenRequest& request, Time now);

}  // namespace reprofarm
