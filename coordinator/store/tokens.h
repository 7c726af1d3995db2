// Tokens and devices' secrets, which are stored as hashes.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "coordinator/store/database.h"
#include "proto/farm.pb.h"

namespace reprofarm {

struct StoredToken {
  int64_t id = 0;
  v1::Role role = v1::ROLE_UNSPECIFIED;
  bool is_revoked = false;
};

class TokenStore {
 public:
  explicit TokenStore(Database& database) : database_(database) {}

  int64_t AddToken(const std::string& token, v1::Role role, const v1::Note& note);
  std::optional<StoredToken> FindToken(const std::string& token);
  v1::TokenList Tokens();
  // Revoking a token again keeps the first note.
  void RevokeToken(int64_t token, const v1::Note& note);
  void SetSecret(int64_t device, const std::string& secret, int64_t token);
  // Voids the secrets of the devices that the token enrolled, and returns those devices.
  std::set<int64_t> VoidSecrets(int64_t token);
  // The device that has this secret.
  std::optional<int64_t> Authenticate(const std::string& secret);

 private:
  Database& database_;
};

}  // namespace reprofarm
