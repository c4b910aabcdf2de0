#include "support/any_operand.h"

#include <bit>
#include <cmath>

#include "support/block_reference.h"
#include "support/reference.h"

namespace nibblas::test {
namespace {

uint32_t scale_of_one(Format format) {
  return format == Format::nvfp4 ? 0x38 : format == Format::hif4 ? 0xC0 : 127;
}

double code_value(Format format, uint32_t code) {
  return reference::decode(format, code, scale_of_one(format), 0, 1);
}

uint32_t code_count(Format format) {
  const bool six_bits = format == Format::mxfp6_e2m3 || format == Format::mxfp6_e3m2;
  return six_bits ? 64 : 1U << storage_bits(element_dtype(format));
}

double float16_value(uint32_t bits) {
  const int field = static_cast<int>(bits >> 10 & 31);
  const double fraction = bits & 1023;
  const double magnitude = field == 31  ? (fraction == 0 ? INFINITY : NAN)
                           : field == 0 ? std::ldexp(fraction, -24)
                                        : std::ldexp(1024 + fraction, field - 25);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

uint32_t random_scale(Dice& dice, Format format, int spread) {
  if (format == Format::nvfp4)
    return std::clamp(0x38 + dice.between(-8 * spread, 8 * spread), 0, 0x7E);
  if (format != Format::hif4) return 127 + dice.between(-spread, spread);
  return std::clamp(0xC0 + dice.between(-4 * spread, 4 * spread), 0, 0xFE) |
         dice.between(0, 0xFFFFFF) * 256U;
}

std::vector<double> all_values(const Values& values) {
  std::vector<double> result;
  for (int64_t i = 0; i < values.rows * values.depth; ++i) {
    result.push_back(values.value(i / values.depth, i % values.depth));
  }
  return result;
}

/// The formulas of docs/formats.md, for bytes.
int64_t scale_index(ScaleLayout layout, bool k_inner, const Values& x, int64_t row, int64_t block) {
  const int64_t pairs = (x.blocks + 1) / 2;
  switch (layout) {
    case ScaleLayout::plain: return k_inner ? row * x.blocks + block : block * x.rows + row;
    case ScaleLayout::ascend:
      return 2 * (k_inner ? row * pairs + block / 2 : block / 2 * x.rows + row) + block % 2;
    case ScaleLayout::ascend_nz:
      return 2 * ((row / 16 * pairs + block / 2) * 16 + row % 16) + block % 2;
    default:
      return 512 * (row / 128 * ((x.blocks + 3) / 4) + block / 4) + 16 * (row % 32) +
             4 * (row % 128 / 32) + block % 4;
  }
}

void store_hif4_word(uint8_t* scales, ScaleLayout layout, bool k_inner, const Values& x,
                     int64_t row, int64_t block, uint32_t word) {
  const bool split = layout == ScaleLayout::ascend && !k_inner;
  uint8_t* low = scales + (split ? 4 * block * x.rows + 2 * row
                                 : 4 * scale_index(ScaleLayout::plain, k_inner, x, row, block));
  const uint16_t halves[] = {static_cast<uint16_t>(word), static_cast<uint16_t>(word >> 16)};
  std::memcpy(low, halves, 2);
  std::memcpy(low + (split ? 2 * x.rows : 2), halves + 1, 2);
}

}  // namespace

std::vector<Kind> all_kinds() {
  std::vector<Kind> kinds{kFp32, kBf16, kFp16};
  for (const Format format : all_formats()) kinds.push_back({format});
  return kinds;
}

Values::Values(const Kind& kind, int64_t rows, int64_t depth)
    : kind(kind),
      rows(rows),
      depth(depth),
      blocks(kind.format ? (depth + block_size(*kind.format) - 1) / block_size(*kind.format) : 0),
      globals(rows, 1),
      bits_(rows * depth),
      scales_(rows * blocks, kind.format ? scale_of_one(*kind.format) : 0) {}

Values Values::random(Dice& dice, const Kind& kind, int64_t rows, int64_t depth, int spread) {
  Values result(kind, rows, depth);
  for (int64_t i = 0; i < rows * depth; ++i) {
    if (!kind.format) {
      const int most = kind.dtype == DType::float16 ? 14 : 126;
      const int exponent = std::min(dice.between(-spread, spread), most) - 24;
      result.set(i / depth, i % depth, std::ldexp(dice.between(-0xFFFFFF, 0xFFFFFF), exponent));
      continue;
    }
    do {
      result.bits_[i] = dice.bits() % code_count(*kind.format);
    } while (!std::isfinite(code_value(*kind.format, result.bits_[i])));
  }
  for (uint32_t& scale : result.scales_) scale = random_scale(dice, *kind.format, spread);
  for (float& global : result.globals) {
    if (kind.format == Format::nvfp4) global = static_cast<float>(dice.between(1, 999)) / 77;
  }
  return result;
}

void Values::set(int64_t row, int64_t k, double value) {
  if (!kind.format) {
    const auto encode = kind.dtype == DType::float32    ? reference::float32_bits
                        : kind.dtype == DType::bfloat16 ? reference::bfloat16_bits
                                                        : reference::float16_bits;
    bits(row, k) = encode(static_cast<float>(value));
    return;
  }
  for (uint32_t code = 0; code < code_count(*kind.format); ++code) {
    const double found = code_value(*kind.format, code);
    if (found != value && !(std::isnan(found) && std::isnan(value))) continue;
    bits(row, k) = code;
    return;
  }
  throw std::invalid_argument("no code has that value");
}

void Values::fill(double value) {
  set(0, 0, value);
  std::ranges::fill(bits_, bits_[0]);
}

double Values::value(int64_t row, int64_t k) const {
  const uint32_t stored = bits_[row * depth + k];
  if (!kind.format) {
    if (kind.dtype == DType::float16) return float16_value(stored);
    return std::bit_cast<float>(kind.dtype == DType::float32 ? stored : stored << 16);
  }
  const Format format = *kind.format;
  const int length = block_size(format);
  const uint32_t own = scales_[row * blocks + k / length];
  if (length != 32) return reference::decode(format, stored, own, static_cast<int>(k % length), 1);
  return own == 255 ? NAN : std::ldexp(code_value(format, stored), static_cast<int>(own) - 127);
}

Values Values::slice(int64_t first_row, int64_t count) const {
  Values part(kind, count, depth);
  std::copy_n(bits_.begin() + first_row * depth, count * depth, part.bits_.begin());
  std::copy_n(scales_.begin() + first_row * blocks, count * blocks, part.scales_.begin());
  std::copy_n(globals.begin() + first_row, count, part.globals.begin());
  return part;
}

Laid::Laid(const Values& values, bool k_inner, ScaleLayout layout)
    : k_inner_(k_inner), globals_(values.globals) {
  const std::optional<Format> format = values.kind.format;
  const DType dtype = format ? element_dtype(*format) : values.kind.dtype;
  const Dims shape = k_inner ? Dims{values.rows, values.depth} : Dims{values.depth, values.rows};
  elements_ = guarded_memory(contiguous_bytes(dtype, shape));
  dense_ = {elements_.get(), dtype, shape};
  const int width = storage_bits(dtype);
  for (int64_t i = 0; i < values.rows * values.depth; ++i) {
    const int64_t row = i / values.depth;
    const int64_t k = i % values.depth;
    const int64_t at = k_inner ? row * dense_.strides[0] + k : k * dense_.strides[0] + row;
    if (width == 4) elements_.get()[at / 2] ^= (15 ^ values.bits_[i]) << at % 2 * 4;
    if (width > 4) std::memcpy(elements_.get() + at * width / 8, &values.bits_[i], width / 8);
  }
  if (!format) return;

  if (format == Format::hif4 && layout != ScaleLayout::plain) layout = ScaleLayout::ascend;
  const BlockSpec spec{*format,
                       shape,
                       k_inner ? 1 : 0,
                       layout,
                       ScaleOrder::follow,
                       format == Format::nvfp4 ? GlobalScope::row : GlobalScope::tensor};
  scales_ = guarded_memory(spec.scale_bytes());
  for (int64_t i = 0; i < values.rows * values.blocks; ++i) {
    const int64_t row = i / values.blocks;
    const int64_t block = i % values.blocks;
    if (format == Format::hif4) {
      store_hif4_word(scales_.get(), layout, k_inner, values, row, block, values.scales_[i]);
    } else {
      scales_.get()[scale_index(layout, k_inner, values, row, block)] = values.scales_[i];
    }
  }
  globals_.push_back(NAN);
  blocks_ = BlockView(spec, elements_.get(), scales_.get(),
                      format == Format::nvfp4 ? globals_.data() : nullptr);
}

Operand Laid::oriented(bool transposed) const {
  if (blocks_) return transposed ? blocks_->transposed() : *blocks_;
  return transposed ? dense_.transposed() : dense_;
}

std::vector<float> exact_product(const Values& a, const Values& b) {
  const std::vector<double> x = all_values(a);
  const std::vector<double> y = all_values(b);
  std::vector<float> result;
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < b.rows; ++j) {
      result.push_back(reference::dot(x.data() + i * a.depth, y.data() + j * a.depth, a.depth) *
                       (a.globals[i] * b.globals[j]));
    }
  }
  return result;
}

testing::AssertionResult within_bound(const Tensor& actual, const Values& a, const Values& b) {
  const std::vector<double> x = all_values(a);
  const std::vector<double> y = all_values(b);
  for (int64_t i = 0; i < a.rows * b.rows; ++i) {
    // float64 is 2^29 times finer than the bound.
    double sum = 0;
    double size = 0;
    for (int64_t k = 0; k < a.depth; ++k) {
      const double term = x[i / b.rows * a.depth + k] * y[i % b.rows * a.depth + k];
      sum += term;
      size += std::abs(term);
    }
    const double global = a.globals[i / b.rows] * b.globals[i % b.rows];
    const double found = static_cast<const float*>(actual.data)[i];
    const double bound = static_cast<double>(a.depth + 8) * 0x1p-24 * size * global + 0x1p-149;
    if (std::abs(found - sum * global) <= bound) continue;
    return testing::AssertionFailure()
           << "at [" << i / b.rows << ", " << i % b.rows << "]: expected " << sum * global
           << " within " << bound << ", got " << found;
  }
  return testing::AssertionSuccess();
}

std::vector<float> floats_of(const Tensor& tensor) {
  const auto* values = static_cast<const float*>(tensor.data);
  return {values, values + element_count(tensor.shape)};
}

}  // namespace nibblas::test
