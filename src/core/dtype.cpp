#include "nibblas/dtype.h"

#include "core/names.h"

namespace nibblas {
namespace {

struct DTypeRow {
  std::string_view name;
  std::string_view alias;
  int storage_bits;
};

constexpr DTypeRow kDTypes[] = {
    {"float32", "fp32", 32},
    {"bfloat16", "bf16", 16},
    {"float16", "fp16", 16},
    {"float64", "fp64", 64},
    {"e2m1", "float4_e2m1fn", 4},
    {"e1m2", "float4_e1m2", 4},
    {"e2m3", "float6_e2m3fn", 8},
    {"e3m2", "float6_e3m2fn", 8},
    {"e4m3", "float8_e4m3fn", 8},
    {"e5m2", "float8_e5m2", 8},
    {"e8m0", "float8_e8m0fnu", 8},
    {"hif4", "hifloat4", 4},
    {"hif4_scale", "hifloat4_scale", 32},
    {"hif8", "hifloat8", 8},
    {"int4", "", 4},
    {"int8", "", 8},
    {"int16", "", 16},
    {"int32", "", 32},
    {"int64", "", 64},
    {"uint8", "", 8},
    {"uint16", "", 16},
    {"uint32", "", 32},
    {"uint64", "", 64},
    {"bool", "", 8},
    {"complex64", "", 64},
    {"complex128", "", 128},
};

}  // namespace

std::string_view name(DType dtype) { return row_of(kDTypes, dtype).name; }
DType parse_dtype(std::string_view text) { return parse_name<DType>(kDTypes, text, "dtype"); }
int storage_bits(DType dtype) { return row_of(kDTypes, dtype).storage_bits; }

}  // namespace nibblas
