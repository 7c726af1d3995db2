#include "model/tokenizer/regex_encoding.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <vector>

#include "model/tokenizer/unicode_tables.h"

namespace reprofarm {
namespace {

// Oniguruma's form of a set: the number of ranges, then the first and last code of each, in order.
using CodeSet = std::vector<OnigCodePoint>;

CodeSet Unicode16Set(OnigCtype property, std::string_view name) {
  OnigCodePoint single_byte_end = 0;
  const OnigCodePoint* known = nullptr;
  OnigEncodingUTF8.get_ctype_code_range(property, &single_byte_end, &known);
  std::multimap<OnigCodePoint, OnigCodePoint> ranges;
  for (size_t i = 0; i < known[0]; ++i) ranges.emplace(known[1 + (2 * i)], known[2 + (2 * i)]);
  for (const auto [first, last] : RecentRanges(name)) ranges.emplace(first, last);
  CodeSet set = {0};
  for (const auto& [first, last] : ranges) {
    if (set[0] > 0 && first <= set.back()) {  // A newer Oniguruma has some of them already.
      set.back() = std::max(set.back(), last);
    } else {
      set.insert(set.end(), {first, last});
      ++set[0];
    }
  }
  return set;
}

// Returns null for a property that is not supported.
const CodeSet* FindSet(OnigCtype property) {
  static const auto kSets = [] {
    std::map<OnigCtype, CodeSet> sets;
    for (const std::string_view name : kPatternProperties) {
      std::vector<OnigUChar> bytes(name.begin(), name.end());
      const int number = OnigEncodingUTF8.property_name_to_ctype(ONIG_ENCODING_UTF8, bytes.data(),
                                                                 bytes.data() + bytes.size());
      sets[number] = Unicode16Set(number, name);
    }
    sets[ONIGENC_CTYPE_WORD] = Unicode16Set(ONIGENC_CTYPE_WORD, "Word");  // For \w and \b.
    return sets;
  }();
  const auto found = kSets.find(property);
  return found == kSets.end() ? nullptr : &found->second;
}

// The versions of Oniguruma disagree on which Latin-1 characters \p{Word} holds.
int GetPropertyNumber(OnigEncoding encoding, OnigUChar* name, OnigUChar* end) {
  const int number = OnigEncodingUTF8.property_name_to_ctype(encoding, name, end);
  return number == ONIGENC_CTYPE_WORD ? ONIGERR_INVALID_ARGUMENT : number;
}

int GetPropertyRanges(OnigCtype property, OnigCodePoint* single_byte_end,
                      const OnigCodePoint** ranges) {
  const CodeSet* set = FindSet(property);
  if (set == nullptr) return ONIGERR_INVALID_ARGUMENT;
  *single_byte_end = 0x80;
  *ranges = set->data();
  return 0;
}

// Oniguruma asks this for \w and \b. For Latin-1 it has a table that differs from its ranges.
int HasProperty(OnigCodePoint code, OnigCtype property) {
  const CodeSet* set = code < 256 ? nullptr : FindSet(property);
  if (set == nullptr) return OnigEncodingUTF8.is_code_ctype(code, property);
  const auto edge = std::lower_bound(set->begin() + 1, set->end(), code);
  const bool is_last_of_range = (edge - set->begin()) % 2 == 0;
  return edge != set->end() && (is_last_of_range || *edge == code) ? 1 : 0;
}

// Where case is ignored, Oniguruma expands a class in brackets with this.
int VisitCasePairs(OnigCaseFoldType flags, OnigApplyAllCaseFoldFunc visit, void* data) {
  for (const auto& [one, other] : kRecentCasePairs) {
    std::array pair = {one, other};
    if (const int status = visit(one, &pair[1], 1, data)) return status;
    if (const int status = visit(other, pair.data(), 1, data)) return status;
  }
  return OnigEncodingUTF8.apply_all_case_fold(flags, visit, data);
}

// Where case is ignored, Oniguruma expands the character at `text` with this.
int GetOtherCases(OnigCaseFoldType flags, const OnigUChar* text, const OnigUChar* end,
                  OnigCaseFoldCodeItem* items) {
  const OnigCodePoint code = OnigEncodingUTF8.mbc_to_code(text, end);
  for (const auto& [one, other] : kRecentCasePairs) {
    if (code != one && code != other) continue;
    *items = {OnigEncodingUTF8.mbc_enc_len(text), 1, {code == one ? other : one}};
    return 1;
  }
  return OnigEncodingUTF8.get_case_fold_codes_by_str(flags, text, end, items);
}

}  // namespace

OnigEncoding Unicode16Encoding() {
  static OnigEncodingType encoding = [] {
    OnigEncoding utf8 = ONIG_ENCODING_UTF8;
    onig_initialize(&utf8, 1);
    OnigEncodingType copy = *utf8;
    copy.property_name_to_ctype = GetPropertyNumber;
    copy.get_ctype_code_range = GetPropertyRanges;
    copy.is_code_ctype = HasProperty;
    copy.apply_all_case_fold = VisitCasePairs;
    copy.get_case_fold_codes_by_str = GetOtherCases;
    return copy;
  }();
  return &encoding;
}

}  // namespace reprofarm
