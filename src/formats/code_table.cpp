#include "formats/code_table.h"

#include "formats/element_casts.h"

namespace nibblas {
namespace {

constexpr CodeTable make_table(DType dtype) {
  CodeTable table{minifloat_of(dtype)};
  for (uint32_t code = 0; code < 256; ++code) {
    const double value = dtype == DType::int8   ? static_cast<int8_t>(code) / 64.0
                         : dtype == DType::hif8 ? hif8::decode(code)
                         : dtype == DType::e8m0 ? decode_e8m0(code)
                                                : table.minifloat->decode(code);
    table.bfloat16[code] = bits_of(static_cast<float>(value)) >> 16;
  }
  for (int code = 0; code < 16; ++code) {
    table.low[code] = table.bfloat16[code] & 0xFF;
    table.high[code] = table.bfloat16[code] >> 8;
  }
  return table;
}

template <DType kDType>
constexpr CodeTable kTable = make_table(kDType);

}  // namespace

const CodeTable& code_table(DType dtype) {
  switch (dtype) {
    case DType::e2m1: return kTable<DType::e2m1>;
    case DType::e1m2:
    case DType::hif4: return kTable<DType::e1m2>;
    case DType::e2m3: return kTable<DType::e2m3>;
    case DType::e3m2: return kTable<DType::e3m2>;
    case DType::e4m3: return kTable<DType::e4m3>;
    case DType::e5m2: return kTable<DType::e5m2>;
    case DType::e8m0: return kTable<DType::e8m0>;
    case DType::hif8: return kTable<DType::hif8>;
    default: return kTable<DType::int8>;
  }
}

}  // namespace nibblas
