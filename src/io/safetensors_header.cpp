#include "io/safetensors_header.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "core/memory.h"
#include "io/json.h"
#include "io/parsing.h"

namespace nibblas {
namespace {

constexpr int64_t kLengthBytes = 8;
constexpr const char* kMetadataKey = "__metadata__";

struct DTypeRow {
  std::string_view name;
  int bits;
  std::optional<DType> dtype = {};
};

// The 6-bit types are packed here, while nibblas's take a byte each.
constexpr DTypeRow kDTypes[] = {
    {"BOOL", 8, DType::boolean},
    {"F4", 4, DType::e2m1},
    {"F6_E2M3", 6},
    {"F6_E3M2", 6},
    {"F8_E4M3", 8, DType::e4m3},
    {"F8_E5M2", 8, DType::e5m2},
    {"F8_E8M0", 8, DType::e8m0},
    {"F8_E4M3FNUZ", 8},
    {"F8_E5M2FNUZ", 8},
    {"F16", 16, DType::float16},
    {"BF16", 16, DType::bfloat16},
    {"F32", 32, DType::float32},
    {"F64", 64, DType::float64},
    {"C64", 64, DType::complex64},
    {"I8", 8, DType::int8},
    {"I16", 16, DType::int16},
    {"I32", 32, DType::int32},
    {"I64", 64, DType::int64},
    {"U8", 8, DType::uint8},
    {"U16", 16, DType::uint16},
    {"U32", 32, DType::uint32},
    {"U64", 64, DType::uint64},
};

const DTypeRow* row_for(DType dtype) { return std::ranges::find(kDTypes, dtype, &DTypeRow::dtype); }

struct Entry {
  int64_t begin;
  int64_t end;
  std::string_view name;
  TensorSpec spec;
};

TensorSpec spec_for(const std::string& dtype, const Dims& shape, int64_t bytes) {
  const int64_t count = element_count(shape);
  const DTypeRow* row = std::ranges::find(kDTypes, dtype, &DTypeRow::name);
  if (row == std::end(kDTypes)) return OpaqueSpec{dtype, shape, bytes};
  const int64_t bits = count * row->bits;
  if (bits % 8 != 0) fail("{} {} ends in the middle of a byte", dtype, to_string(shape));
  if (bits / 8 != bytes) {
    fail("{} {} takes {} bytes, but its offsets span {}", dtype, to_string(shape), bits / 8, bytes);
  }
  if (row->dtype && has_native_dtype({*row->dtype, shape})) return DenseSpec{*row->dtype, shape};
  return OpaqueSpec{dtype, shape, bytes};
}

Entry parse_entry(const Json& json) {
  const Dims offsets = json.at("data_offsets").dims();
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    fail("its offsets, {}, are not a beginning and an end", to_string(offsets));
  }
  return {offsets[0], offsets[1], json.key,
          spec_for(json.at("dtype").string(), json.at("shape").dims(), offsets[1] - offsets[0])};
}

/// Checks that the entries follow one another from offset 0, and returns where they end.
int64_t check_tiling(std::vector<Entry>& entries) {
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::tie(entry.begin, entry.end); });
  int64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) {
      fail("tensor '{}' {}: it begins at offset {}, not {}", entry.name,
           entry.begin < end ? "overlaps another" : "follows a gap", entry.begin, end);
    }
    end = entry.end;
  }
  return end;
}

SharedBytes header_of(const SharedBytes& file) {
  const auto length = load<uint64_t>(promised_part(file, 0, kLengthBytes, "the length").data());
  if (as_text(file).starts_with("version https://git-lfs")) {
    fail("it is a Git LFS pointer, not the data: run git lfs pull");
  }
  if (length > kMaxJsonBytes) {
    fail("its header would take {} bytes, and the limit is {}; is it a safetensors file?", length,
         kMaxJsonBytes);
  }
  return promised_part(file, kLengthBytes, static_cast<int64_t>(length), "the header");
}

std::string entry_json(const TensorSpec& spec, int64_t begin) {
  if (const auto* opaque = std::get_if<OpaqueSpec>(&spec)) {
    spec_for(opaque->dtype, opaque->shape, opaque->bytes);  // as it will be checked when read
  }
  const auto* dense = std::get_if<DenseSpec>(&spec);
  return std::format(R"({{"dtype":{},"shape":{},"data_offsets":[{},{}]}})",
                     json_string(dense ? row_for(dense->dtype)->name : type_name(spec)),
                     to_string(shape_of(spec)), begin, begin + stored_bytes(spec));
}

/// Sizes that are multiples of 8 go first, then those of 4 and of 2, which aligns every element.
std::vector<int64_t> aligned_offsets(const std::vector<NamedSpec>& entries) {
  std::vector<int64_t> offsets(entries.size());
  int64_t end = 0;
  for (const int alignment : {8, 4, 2, 1}) {
    for (size_t i = 0; i < entries.size(); ++i) {
      const int64_t bytes = stored_bytes(entries[i].spec);
      if (std::gcd(bytes, 8) == alignment) offsets[i] = std::exchange(end, end + bytes);
    }
  }
  return offsets;
}

}  // namespace

Container parse_container(const SharedBytes& file) {
  const SharedBytes header = header_of(file);
  const Json json = parse_json(as_text(header));
  Container container;
  std::vector<Entry> entries;
  for (const Json& member : json.members()) {
    if (member.key != kMetadataKey) {
      entries.push_back(
          reading(std::format("tensor '{}'", member.key), [&] { return parse_entry(member); }));
    } else if (to_json(member) != "null") {
      for (const Json& note : member.members()) container.metadata[note.key] = note.string();
    }
  }
  const SharedBytes data = promised_rest(file, kLengthBytes + header.size(), check_tiling(entries));
  for (const Entry& entry : entries) {
    const std::string name(entry.name);
    container.entries[name] = {name, entry.spec, {data.part(entry.begin, entry.end - entry.begin)}};
  }
  header.evict();
  return container;
}

bool has_native_dtype(const DenseSpec& spec) {
  const bool pads_rows =
      storage_bits(spec.dtype) == 4 && (spec.shape.empty() || spec.shape.back() % 2 != 0);
  return row_for(spec.dtype) != std::end(kDTypes) && !pads_rows;
}

std::vector<PartSink> start_container(OutputFile& file, const std::vector<NamedSpec>& entries,
                                      const Metadata& metadata) {
  const std::vector<int64_t> offsets = aligned_offsets(entries);
  std::map<std::string, std::string> members;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].name == kMetadataKey) fail("a tensor cannot be named {}", kMetadataKey);
    members[entries[i].name] = entry_json(entries[i].spec, offsets[i]);
  }
  Metadata quoted = metadata;
  for (auto& [key, value] : quoted) value = json_string(value);
  if (!quoted.empty()) members[kMetadataKey] = json_object(quoted);

  std::string header = json_object(members);
  const int64_t length = round_up(std::ssize(header), 8);
  header.resize(length, ' ');
  // Never write what could not be read back.
  reading("the header would pass a limit", [&] { return parse_json(header); });
  file.write(&length, kLengthBytes);
  file.write(header.data(), length);

  std::vector<PartSink> sinks(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    sinks[i] = sink_into(file, kLengthBytes + length + offsets[i], stored_bytes(entries[i].spec));
  }
  return sinks;
}

}  // namespace nibblas
