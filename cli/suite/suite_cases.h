// Multiplies a suite's tables out into cases and variations.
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

// The file or folder that a value names. The system would take a NUL for its end, and open another.
std::string ReadPath(const TomlValue& value);

// Throws if the table has that key, which only cases with a user's own outputs take.
void RefuseAllowNan(const TomlValue& table);

}  // namespace reprofarm
