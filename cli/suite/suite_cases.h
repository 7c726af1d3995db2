// Expands a suite's tables into cases and variations, one for each combination of listed values.
#pragma once

#include <map>
#include <vector>

#include "base/crypto.h"
#include "base/system/files.h"
#include "cli/config/toml_reader.h"
#include "proto/suite.pb.h"

namespace reprofarm {

std::vector<v1::Variation> ReadVariations(const TomlValue& table);

// One case for each arithmetic, with no workload yet.
std::vector<v1::Case> ReadArithmetics(const TomlValue& table);

// A file of tensors is relative to `base`, and is added to `files` under its hash.
std::vector<v1::Case> ReadGemmCases(const TomlValue& table, const Path& base,
                                    std::map<Digest, Path>& files);
std::vector<v1::Case> ReadOperationCases(const TomlValue& table);
std::vector<v1::Case> ReadCommandCases(const TomlValue& table);
std::vector<v1::Case> ReadScreenCases(const TomlValue& table);
std::vector<v1::Case> ReadMemoryCases(const TomlValue& table);

// The seed that those cases have for `seed = "fresh"`. No number in a suite is as large.
inline constexpr uint64_t kFreshSeed = UINT64_MAX;

// Reads a text from "0%" to "100%". Returns nothing for any other value.
std::optional<double> ReadPercent(const TomlValue& value);

// Returns the path that a value names. It refuses a NUL, at which the system would cut the path.
std::string ReadPath(const TomlValue& value);

// Throws if the table has "allow_nan", which is only for commands and a user's own tensors.
void RefuseAllowNan(const TomlValue& table);

}  // namespace reprofarm
