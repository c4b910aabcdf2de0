#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include "core/check.h"
#include "core/names.h"
#include "core/parallel.h"
#include "formats/block_views.h"
#include "formats/matrix.h"
#include "formats/traced_call.h"
#include "nibblas/quantize.h"
#include "nibblas/sample.h"

namespace nibblas {
namespace {

constexpr Named kKinds[] = {{"sample"},   {"full"},      {"wide"},
                            {"gaussian"}, {"student-t"}, {"outliers"}};
constexpr int kStreamLength = 32;   // of values
constexpr int64_t kBandRows = 128;  // a cache line of codes when rows lie side by side

/// SplitMix64. Each block has a stream of its own, so blocks can be drawn in any order.
class Random {
 public:
  explicit Random(uint64_t state) : state_(state) {}

  Random branch(uint64_t key) const { return Random(Random(Random(state_).bits() + key).bits()); }

  uint64_t bits() {
    uint64_t z = state_ += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
  }

  uint32_t below(uint32_t count) { return static_cast<uint32_t>((bits() >> 32) * count >> 32); }

  /// In (0, 1].
  float uniform() { return static_cast<float>((bits() >> 40) + 1) * 0x1p-24F; }

  /// Box and Muller's method, or Bailey's form of it for 4 degrees of freedom.
  float bell(bool heavy_tails) {
    const float u = uniform();
    const float radius_squared = heavy_tails ? 4 * (1 / std::sqrt(u) - 1) : -2 * std::log(u);
    return std::sqrt(radius_squared) * std::cos(2 * std::numbers::pi_v<float> * uniform());
  }

 private:
  uint64_t state_;
};

/// Calls visit(row, block, its stream) for each block of `length` elements, in parallel.
template <class Visit>
void for_each_block(const Matrix& matrix, int length, Random random, const Context& context,
                    Visit visit) {
  if (matrix.depth == 0) return;
  const int workers = workers_for(5.0 * static_cast<double>(matrix.rows * matrix.depth), context);
  parallel_for(ceil_div(matrix.rows, kBandRows), workers, context, [&](int64_t band, int) {
    const Range rows = Range{0, matrix.rows}.piece(band, kBandRows);
    for (int64_t index = 0; index * length < matrix.depth; ++index) {
      for (int64_t row = rows.begin; row < rows.end(); ++row) {
        visit(row, index, random.branch(row).branch(index));
      }
    }
  });
}

uint32_t draw_code(const BlockFormat& format, SampleData data, Random& random) {
  const Minifloat& element = format.element;
  const uint32_t sign = element.sign_bit();
  if (data == SampleData::sample) {
    const uint32_t one = element.encode_magnitude(1);
    const uint32_t codes[] = {format.dtype == DType::int8 ? 256 - one : one | sign, 0, one};
    return codes[random.below(3)];
  }
  const uint32_t count = element.largest_code + 1;
  const uint32_t drawn = random.below(2 * count);
  return drawn < count ? drawn : (drawn - count) | sign;
}

uint32_t draw_scale(DType type, SampleData data, Random& random) {
  const bool wide = data == SampleData::wide;
  if (type == DType::e8m0) return wide ? 67 + random.below(121) : 127 + random.below(3);
  const bool is_e4m3 = type == DType::e4m3;
  const uint32_t one = is_e4m3 ? 0x38 : 0xC0;
  const uint32_t binade = is_e4m3 ? 8 : 4;
  if (data == SampleData::sample) return one + binade * random.below(3);
  const uint32_t byte =
      wide ? random.below(is_e4m3 ? 0x7F : 0xFF) : one + random.below(2 * binade + 1);
  return is_e4m3 ? byte : byte | random.below(1 << 24) << 8;
}

void draw_codes(const BlockTensor& tensor, SampleData data, Random random, const Context& context) {
  const Matrix matrix = as_matrix(tensor, "a sample");
  const BlockFormat& format = *matrix.format;
  auto* codes = static_cast<uint8_t*>(tensor.codes.data);
  auto* scales = static_cast<uint8_t*>(tensor.scales);
  std::memset(codes, 0, tensor.spec().code_bytes());
  std::memset(scales, 0, tensor.spec().scale_bytes());
  if (matrix.globals != nullptr) {
    std::fill_n(static_cast<float*>(tensor.global_scale.data),
                element_count(tensor.global_scale.shape), 1);
  }
  for_each_block(
      matrix, format.block_size, random, context, [&](int64_t row, int64_t block, Random stream) {
        for (int64_t k = block * format.block_size; k < (block + 1) * format.block_size; ++k) {
          const uint32_t code = draw_code(format, data, stream);
          const int64_t bit = matrix.offset(row, k) * matrix.bits;
          if (k < matrix.depth) codes[bit / 8] |= code << bit % 8;
        }
        const uint32_t scale = draw_scale(format.scale_dtype, data, stream);
        uint8_t* to = scales + matrix.scale_map.offset(row, block);
        if (format.scale_dtype == DType::hif4_scale) {
          store<uint16_t>(to, scale);
          store<uint16_t>(to + matrix.scale_half_stride, scale >> 16);
        } else {
          *to = scale;
        }
      });
}

Tensor draw_values(const Dims& shape, int k_axis, SampleData data, Random random,
                   const Context& context) {
  Tensor tensor(DType::float32, shape);
  const Matrix matrix = as_matrix(tensor, k_axis);
  const Random all_channels = random.branch(~uint64_t{0});
  for_each_block(matrix, kStreamLength, random, context,
                 [&](int64_t row, int64_t index, Random stream) {
                   Random channels = all_channels.branch(index);
                   const Range depth = Range{0, matrix.depth}.piece(index, kStreamLength);
                   for (int64_t k = depth.begin; k < depth.end(); ++k) {
                     float value = stream.bell(data != SampleData::gaussian);
                     if (data == SampleData::outliers && channels.below(100) == 0)
                       value *= 20 + 80 * channels.uniform();
                     static_cast<float*>(tensor.data)[matrix.offset(row, k)] = value;
                   }
                 });
  return tensor;
}

void check_matrix(const Dims& shape) {
  if (shape.size() != 2) fail("a sample must be a matrix, not of shape {}", to_string(shape));
}

SampleData kind_for(Role role, SampleData data) {
  return role == Role::b && data == SampleData::outliers ? SampleData::student_t : data;
}

Random stream_for(Role role, uint64_t seed) { return Random(seed).branch(role == Role::a ? 0 : 1); }

Operation describe_draw(SampleData data, const TracedTensor& drawn) {
  return describe_operation("draw", {{drawn.shape, name(data), 0}, drawn});
}

}  // namespace

std::string_view name(SampleData data) { return row_of(kKinds, data).name; }

SampleData parse_sample_data(std::string_view text) {
  return parse_name<SampleData>(kKinds, text, "kind of data");
}

SampleOperands draw_operands(const BlockSpec& a, const BlockSpec& b, SampleData data, uint64_t seed,
                             const Context& context) {
  return {draw_operand(a, Role::a, data, seed, context),
          draw_operand(b, Role::b, data, seed, context)};
}

BlockTensor draw_operand(const BlockSpec& spec, Role role, SampleData data, uint64_t seed,
                         const Context& caller_context) {
  check_matrix(spec.shape);
  BlockTensor tensor(spec);
  const TracedCall call(caller_context, [&] { return describe_draw(data, BlockView(tensor)); });
  const Context& context = call.context();
  if (data < SampleData::gaussian) {
    draw_codes(tensor, data, stream_for(role, seed), context);
  } else {
    quantize(
        draw_values(spec.shape, tensor.axis, kind_for(role, data), stream_for(role, seed), context),
        tensor, {}, context);
  }
  return tensor;
}

Tensor draw_operand(DType dtype, const Dims& shape, int k_axis, Role role, SampleData data,
                    uint64_t seed, const Context& caller_context) {
  check_matrix(shape);
  check_float(dtype, "a sample");
  if (dtype == DType::float16 && data == SampleData::wide) fail("wide data does not fit float16");
  Tensor tensor(dtype, shape);
  const TracedCall call(caller_context, [&] { return describe_draw(data, TensorView(tensor)); });
  const Context& context = call.context();
  if (data < SampleData::gaussian) {
    dequantize(draw_operand({Format::mxfp4, shape, k_axis}, role, data, seed, context), tensor,
               context);
  } else {
    cast(draw_values(shape, normalize_axis(k_axis, 2), kind_for(role, data), stream_for(role, seed),
                     context),
         tensor, {}, context);
  }
  return tensor;
}

}  // namespace nibblas
