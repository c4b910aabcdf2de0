#include <functional>
#include <numeric>
#include <random>

#include "support/harness.h"

namespace nibblas::test {
namespace {

using Parse = std::function<std::vector<StoredTensor>(const SharedBytes&)>;

std::vector<StoredTensor> npy_tensors(const SharedBytes& file) {
  return {parse_npy(file, DType::e2m1)};
}

std::vector<StoredTensor> safetensors_tensors(const SharedBytes& file) {
  return parse_safetensors(file).tensors;
}

/// A copy that ends at a guard page.
SharedBytes guarded(std::string_view text) {
  const std::shared_ptr<uint8_t> memory = guarded_memory(std::ssize(text));
  std::ranges::copy(text, memory.get());
  return {std::span(memory.get(), text.size()), memory};
}

std::string npy(const std::string& dict, size_t data_bytes) {
  return std::string("\x93NUMPY\x01\0", 8) + static_cast<char>(dict.size()) + '\0' + dict +
         std::string(data_bytes, '\1');
}

std::string safetensors(const std::string& header, size_t data_bytes) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header +
         std::string(data_bytes, '\1');
}

std::string block_file() {
  return safetensors(
      R"({"__metadata__":{"nibblas.version":"1","nibblas.tensor.w":"{\"format\":\"nvfp4\",)"
      R"(\"shape\":[2,19],\"axis\":1,\"layout\":\"plain\",\"scale_order\":\"follow\",)"
      R"(\"global_scope\":\"row\"}"},)"
      R"("w.codes":{"dtype":"U8","shape":[2,10],"data_offsets":[0,20]},)"
      R"("w.block_scales":{"dtype":"U8","shape":[2,2],"data_offsets":[20,24]},)"
      R"("b":{"dtype":"BF16","shape":[3],"data_offsets":[32,38]},)"
      R"("w.global_scale":{"dtype":"F32","shape":[2,1],"data_offsets":[24,32]}})",
      38);
}

std::vector<std::pair<Parse, std::string>> good_files() {
  return {
      {safetensors_tensors, block_file()},
      {npy_tensors, npy("{'descr': '>f4', 'fortran_order': True, 'shape': (2, 3, 4), }\n", 96)},
      {npy_tensors, npy("{'descr': '|V1', 'fortran_order': False, 'shape': (3L, 5L)}", 15)},
  };
}

TEST(Parsers, RefuseEveryTruncationAndExtension) {
  for (const auto& [parse, file] : good_files()) {
    EXPECT_NO_THROW(parse(guarded(file)));
    EXPECT_ERROR(parse(guarded(file + ' ')), FileError, "after the end");
    for (size_t size = 0; size < file.size(); ++size) {
      EXPECT_ERROR(parse(guarded(file.substr(0, size))), FileError, "truncated") << size;
    }
  }
}

TEST(Parsers, RefuseACorruptFileOrGiveTensorsThatCanBeRead) {
  constexpr std::string_view kLikely = "0123456789-,[]{}()'\"eFU";
  std::mt19937 random(7);
  for (const auto& [parse, file] : good_files()) {
    int refused = 0;
    constexpr int kTrials = 4000;
    for (int trial = 0; trial < kTrials; ++trial) {
      std::string corrupt = file;
      for (int i = 0; i <= trial % 3; ++i) {
        corrupt[random() % file.size()] =
            trial % 2 == 0 ? static_cast<char>(random()) : kLikely[random() % kLikely.size()];
      }
      try {
        for (const StoredTensor& tensor : parse(guarded(corrupt))) {
          EXPECT_EQ(total_bytes({&tensor, 1}),
                    std::transform_reduce(tensor.parts.begin(), tensor.parts.end(), int64_t{0},
                                          std::plus(), std::mem_fn(&SharedBytes::size)));
          if (has_float_values(tensor.spec)) summarize(tensor);
        }
      } catch (const FileError&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, kTrials / 3);
    EXPECT_LT(refused, kTrials);
  }
}

TEST(Safetensors, SharesTheBytesAtAnyAlignment) {
  const SharedBytes file = guarded(block_file());
  const std::vector<StoredTensor> tensors = parse_safetensors(file).tensors;
  const uint8_t* end = file.data() + file.size();
  ASSERT_EQ(tensors.size(), 2);
  EXPECT_EQ(tensors[0].dense().data, end - 6);
  EXPECT_EQ(tensors[1].blocks().codes.data, end - 38);
  EXPECT_EQ(tensors[1].blocks().global_scale.data, end - 14);
  EXPECT_ERROR(tensors[0].blocks(), TypeError, "'b' is bfloat16 [3], not a block tensor");
  EXPECT_ERROR(tensors[1].dense(), TypeError, "'w' is nvfp4");
}

TEST(Safetensors, NamesWhatIsWrongWithAHeader) {
  const auto entry = [](const std::string& dtype, const std::string& shape, const std::string& at) {
    return R"({"dtype":")" + dtype + R"(","shape":[)" + shape + R"(],"data_offsets":[)" + at + "]}";
  };
  const std::string good = entry("U8", "4", "0,4");
  std::string many = "1";
  for (int i = 0; i < 1024; ++i) many += ",1";
  const std::pair<std::string, const char*> cases[] = {
      {"[]", "the JSON must be an object"},
      {"{} x", R"(not valid at its byte 4, within "{} x")"},
      {R"({"a":)", "ends too soon, after 5 bytes"},
      {std::string(100000, '['), "deeper than 8 levels"},
      {R"({"a":{}})", "tensor 'a': 'data_offsets' is missing"},
      {R"({"__metadata__":{"k":1}})", "'k' must be a string"},
      {R"({"a":)" + good + R"(,"a":)" + good + "}", "'a' appears twice"},
      {R"({"a":)" + good + R"(,"b":)" + entry("U8", "2", "2,4") + "}", "'b' overlaps"},
      {R"({"a":)" + entry("U8", "2", "2,4") + "}", "follows a gap"},
      {R"({"a":)" + entry("U8", "4", "4,0") + "}", "not a beginning and an end"},
      {R"({"a":)" + entry("F32", "2", "0,4") + "}", "F32 [2] takes 8 bytes"},
      {R"({"a":)" + entry("F4", "7", "0,4") + "}", "middle of a byte"},
      {R"({"a":)" + entry("U8", "-4", "0,4") + "}", "'shape' must be whole numbers"},
      {R"({"a":)" + entry("U8", "4.0", "0,4") + "}", "'shape' must be whole numbers"},
      {R"({"a":)" + entry("U8", "4294967296,4294967296", "0,4") + "}", "too large"},
      {R"({"a":)" + entry("U8", many.substr(0, 33), "0,4") + "}", "at most 16 axes"},
      {R"({"a":)" + entry("U8", many, "0,4") + "}", "more than 1024 values"},
  };
  for (const auto& [header, message] : cases) {
    const SharedBytes file = guarded(safetensors(header, 4));
    EXPECT_ERROR(parse_safetensors(file), FileError, message);
  }
  EXPECT_ERROR(parse_safetensors(guarded(std::string(8, '\xFF'))), FileError, "limit is 100000000");
}

TEST(Npy, NamesWhatIsWrongWithAHeader) {
  const std::pair<const char*, const char*> cases[] = {
      {"'descr': '|O', 'shape': (1,)", "no dtype for its descr"},
      {"'descr': [('a', '<f4')], 'shape': (1,)", "records"},
      {"'descr': '|V1', 'shape': (4,)", "give their dtype"},
      {"'descr': '<f4'", "lacks one of"},
      {"'descr': '<f4', 'shape': (1,), 'shape': (1,)", "twice"},
      {"'descr': '<f4', 'shape': (-1,)", "negative extent"},
      {"'descr': '<f4', 'shape': (1 1)", "should have ')'"},
      {"'descr': '<f4', 'shape': (99999999999999999999,)", "64-bit integer"},
      {"'descr': '<f4', 'shape': (4294967296, 4294967296)", "too large"},
  };
  for (const auto& [fields, message] : cases) {
    const SharedBytes file =
        guarded(npy("{'fortran_order': False, " + std::string(fields) + "}", 4));
    EXPECT_ERROR(parse_npy(file), FileError, message);
  }
  EXPECT_ERROR(parse_npy(guarded({"\x93NUMPY\2\0\0\0\0\1", 12})), FileError, "limit is 65535");
  EXPECT_ERROR(parse_npy(guarded({"\x93NUMPY\4\0", 8})), FileError, "version 4.0");
}

}  // namespace
}  // namespace nibblas::test
