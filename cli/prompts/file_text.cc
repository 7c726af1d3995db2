#include "cli/prompts/file_text.h"

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <memory>
#include <string_view>
#include <utility>

#include "base/format/encoding.h"
#include "base/json_reader.h"

namespace reprofarm {
namespace {

using namespace std::string_view_literals;

// This applies to a file as it is stored, and again once it is unpacked.
constexpr int64_t kMaxPromptsFileBytes = int64_t{256} << 20;
constexpr std::string_view kGzipMagic = "\x1F\x8B";

// Each format that is refused by name, after the bytes that its files start with.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kOtherFormats = {{
    {"\x28\xB5\x2F\xFD", "is compressed with Zstandard; pipe it through `zstd -dc`"},
    {"\xFD\x37zXZ\0"sv, "is compressed with xz; pipe it through `xz -dc`"},
    {"PK\x03\x04", "is a ZIP archive or a workbook; unpack it, or export the sheet as UTF-8 CSV"},
    {"\xD0\xCF\x11\xE0", "is a workbook; export the sheet as UTF-8 CSV"},
    {"BZh91AY&SY", "is compressed with bzip2; pipe it through `bzip2 -dc`"},
}};

std::string ShellWord(std::string_view text) {
  std::string word = "'";
  for (const char character : text) word += character == '\'' ? R"('\'')" : Cat(character);
  return word + '\'';
}

Error ParquetRefusal(const Path& path) {
  const bool is_named = std::filesystem::is_regular_file(path) && path.has_extension();
  return BadInput(path.string(), ": is Parquet; with pandas and pyarrow, convert it by: ",
                  "python3 -c 'import pandas, sys; pandas.read_parquet(sys.argv[1])",
                  R"(.to_json(sys.stdout, orient="records", lines=True)' )",
                  is_named ? ShellWord(path.string()) : "FILE", " > converted.jsonl");
}

// A file may have several members, as `cat a.gz b.gz` makes, and zeros after the last.
std::string Gunzip(std::string_view packed, const Path& path) {
  constexpr int kGzipWindowBits = MAX_WBITS + 16;
  z_stream stream{};
  if (inflateInit2(&stream, kGzipWindowBits) != Z_OK) {
    throw Error(ErrorKind::kInternal, "cannot start zlib");
  }
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> owner(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.avail_in = static_cast<uInt>(packed.size());
  std::string text;
  std::array<char, 65536> chunk{};
  while (true) {
    stream.next_out = reinterpret_cast<Bytef*>(chunk.data());
    stream.avail_out = chunk.size();
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END) {
      throw BadInput(path.string(), ": is a damaged gzip file: ",
                     stream.msg != nullptr ? stream.msg : "it is cut short");
    }
    text.append(chunk.data(), chunk.size() - stream.avail_out);
    if (std::ssize(text) > kMaxPromptsFileBytes) {
      throw BadInput(path.string(), ": unpacks to more than the limit of ", kMaxPromptsFileBytes,
                     " bytes");
    }
    if (status != Z_STREAM_END) continue;
    if (packed.find_first_not_of('\0', packed.size() - stream.avail_in) == std::string_view::npos) {
      return text;
    }
    inflateReset(&stream);
  }
}

void RefuseOtherFormats(std::string_view text, const Path& path) {
  RefuseLfsPointer(text, path);
  RefuseUtf16(text, path.string());
  for (const auto& [magic, advice] : kOtherFormats) {
    if (text.starts_with(magic)) throw BadInput(path.string(), ": ", advice);
  }
  if (text.find('\0') == std::string_view::npos) return;
  if (text.starts_with("PAR1")) throw ParquetRefusal(path);
  throw BadInput(path.string(), ": holds a NUL byte, so it is not UTF-8 text, JSON, CSV or TSV");
}

}  // namespace

FileText ReadFileText(const Path& path) {
  // A Parquet file is often past the size limit, which would be the less useful message.
  if (LowerCase(path.extension().string()) == ".parquet" && Exists(path)) {
    throw ParquetRefusal(path);
  }
  FileText file{.text = ReadFile(path, kMaxPromptsFileBytes)};
  file.was_compressed = file.text.starts_with(kGzipMagic);
  if (file.was_compressed) file.text = Gunzip(file.text, path);
  RefuseOtherFormats(file.text, path);
  return file;
}

}  // namespace reprofarm
