#include "coordinator/auth/tokens.h"

#include <algorithm>

#include "base/log.h"
#include "coordinator/history/notes.h"
#include "proto/enum_words.h"

namespace reprofarm {
namespace {

v1::Token DescribeToken(Store& store, int64_t id) {
  const v1::TokenList list = store.tokens().Tokens();
  const auto found = std::ranges::find(list.tokens(), id, &v1::Token::id);
  if (found != list.tokens().end()) return *found;
  throw Error(ErrorKind::kNotFound, "there is no token ", id,
              "; `reprofarm token list` lists them");
}

}  // namespace

int64_t Authorize(Store& store, const std::string& token, v1::Role role) {
  const std::optional<StoredToken> held = store.tokens().FindToken(token);
  if (held && held->is_revoked) {
    throw Error(ErrorKind::kDenied, "the token has been revoked; ask an operator for a new one");
  }
  if (held &&
      (held->role == role || (held->role == v1::ROLE_OPERATOR && role == v1::ROLE_VIEWER))) {
    return held->id;
  }
  throw Error(ErrorKind::kDenied, held ? "the token has the wrong role" : "the token is unknown",
              "; use ", Word(role), ".credentials from the coordinator's data folder");
}

v1::IssuedToken IssueToken(Store& store, const v1::TokenRequest& request, Time now) {
  if (request.role() == v1::ROLE_UNSPECIFIED || !v1::Role_IsValid(request.role())) {
    throw BadInput("a token's role must be agent, viewer or operator");
  }
  v1::IssuedToken issued;
  issued.set_secret(RandomHex(32));
  const int64_t id =
      store.tokens().AddToken(issued.secret(), request.role(), CheckedNote(request.note(), now));
  *issued.mutable_token() = DescribeToken(store, id);
  LogInfo(request.note().by(), " issued token ", id, ", for the role ", Word(request.role()));
  return issued;
}

v1::Token RevokeToken(Store& store, const v1::TokenRequest& request, Time now) {
  const int64_t id = DescribeToken(store, request.token()).id();
  store.tokens().RevokeToken(id, CheckedNote(request.note(), now));
  LogInfo(request.note().by(), " revoked token ", id);
  return DescribeToken(store, id);
}

}  // namespace reprofarm
