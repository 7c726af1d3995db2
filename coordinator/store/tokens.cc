#include "coordinator/store/tokens.h"

namespace reprofarm {
namespace {

// A token is long and random, so a fast hash with no salt is enough.
Blob Hashed(const std::string& secret) { return {Sha256::Of(secret)}; }

}  // namespace

int64_t TokenStore::AddToken(const std::string& token, v1::Role role, const v1::Note& note) {
  return database_
      .Integer("INSERT INTO tokens (hash, role, issued) VALUES (?, ?, ?) RETURNING id",
               {Hashed(token), int64_t{role}, Blob{note.SerializeAsString()}})
      .value_or(0);
}

std::optional<StoredToken> TokenStore::FindToken(const std::string& token) {
  std::optional<StoredToken> found;
  database_.ForEachRow(
      "SELECT id, role, revoked FROM tokens WHERE hash = ?", {Hashed(token)}, [&](Row row) {
        found = {row.Integer(0), static_cast<v1::Role>(row.Integer(1)), !row.IsNull(2)};
      });
  return found;
}

v1::TokenList TokenStore::Tokens() {
  v1::TokenList list;
  database_.ForEachRow(
      "SELECT id, role, issued, revoked, coalesce(enrolled, 0) FROM tokens LEFT JOIN"
      " (SELECT token, count(secret_hash) AS enrolled FROM devices GROUP BY token) ON token = id"
      " ORDER BY id",
      {}, [&](Row row) {
        v1::Token& token = *list.add_tokens();
        token.set_id(row.Integer(0));
        token.set_role(static_cast<v1::Role>(row.Integer(1)));
        *token.mutable_issued() = row.Parse<v1::Note>(2);
        if (!row.IsNull(3)) *token.mutable_revoked() = row.Parse<v1::Note>(3);
        token.set_devices(row.Integer(4));
      });
  return list;
}

void TokenStore::RevokeToken(int64_t token, const v1::Note& note) {
  database_.Execute("UPDATE tokens SET revoked = coalesce(revoked, ?) WHERE id = ?",
                    {Blob{note.SerializeAsString()}, token});
}

void TokenStore::SetSecret(int64_t device, const std::string& secret, int64_t token) {
  database_.Execute("UPDATE devices SET secret_hash = ?, token = ?, may_return = 0 WHERE id = ?",
                    {Hashed(secret), token, device});
}

std::set<int64_t> TokenStore::VoidSecrets(int64_t token) {
  std::set<int64_t> devices;
  database_.ForEachRow(
      "UPDATE devices SET secret_hash = NULL, may_return = 0 WHERE token = ? RETURNING id", {token},
      [&](Row row) { devices.insert(row.Integer(0)); });
  return devices;
}

std::optional<int64_t> TokenStore::Authenticate(const std::string& secret) {
  return database_.Integer("SELECT id FROM devices WHERE secret_hash = ?", {Hashed(secret)});
}

}  // namespace reprofarm
