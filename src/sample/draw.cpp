#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include "core/names.h"
#include "core/parallel.h"
#include "formats/block_matrix.h"
#include "formats/element_casts.h"
#include "nibblas/sample.h"

namespace nibblas {
namespace {

constexpr Named kKinds[] = {{"sample"},   {"full"},      {"wide"},
                            {"gaussian"}, {"student-t"}, {"outliers"}};
constexpr int kBlock = 32;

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

struct Block {
  uint8_t codes[kBlock];
  uint8_t scale;
};

Block draw_codes(const MinifloatCast& encode, SampleData data, Random random) {
  const uint32_t signs[] = {encode(-1), 0, encode(1)};
  Block block{};
  for (uint8_t& code : block.codes) {
    code = data == SampleData::sample ? signs[random.below(3)] : random.below(16);
  }
  block.scale = data == SampleData::wide ? 67 + random.below(121) : 127 + random.below(3);
  return block;
}

Block draw_quantized(const MinifloatCast& encode, SampleData data, Random random, Random channels) {
  float values[kBlock];
  float largest = 0;
  for (float& value : values) {
    value = random.bell(data != SampleData::gaussian);
    if (data == SampleData::outliers && channels.below(100) == 0) {
      value *= 20 + 80 * channels.uniform();
    }
    largest = std::max(largest, std::abs(value));
  }
  const MxScaleRule rule{.element_exponent = encode.type.largest_exponent()};
  Block block{};
  block.scale = rule.scale(largest);
  for (int i = 0; i < kBlock; ++i) {
    block.codes[i] = encode(values[i] * rule.factor(block.scale));
  }
  return block;
}

void put_block(const BlockTensor& tensor, const BlockMatrix& matrix, int64_t row, int64_t index,
               const Block& block) {
  static_cast<uint8_t*>(tensor.scales)[matrix.scale_map.offset(row, index)] = block.scale;
  auto* codes = static_cast<uint8_t*>(tensor.codes.data);
  const Range depth = Range{0, matrix.depth}.piece(index, kBlock);
  for (int64_t i = 0; i < depth.size; ++i) {
    const int64_t offset = matrix.code_offset(row, depth.begin + i);
    codes[offset / 2] |= block.codes[i] << offset % 2 * 4;
  }
}

BlockTensor draw_matrix(const BlockSpec& spec, SampleData data, Random random,
                        const Context& context) {
  constexpr int64_t kBandRows = 128;  // a cache line of codes when rows lie side by side
  BlockTensor tensor(spec);
  const BlockMatrix matrix = as_matrix(tensor, "a sample");
  std::memset(tensor.codes.data, 0, spec.code_bytes());
  std::memset(tensor.scales, 0, spec.scale_bytes());
  if (matrix.depth == 0) return tensor;
  const MinifloatCast encode = minifloat_cast(element_dtype(spec.format), true);
  const Random channels = random.branch(~uint64_t{0});
  const int workers = workers_for(5.0 * static_cast<double>(element_count(spec.shape)), context);

  parallel_for(ceil_div(matrix.rows, kBandRows), workers, context, [&](int64_t band, int) {
    const Range rows = Range{0, matrix.rows}.piece(band, kBandRows);
    for (int64_t index = 0; index < matrix.blocks(); ++index) {
      for (int64_t row = rows.begin; row < rows.end(); ++row) {
        const Random stream = random.branch(row).branch(index);
        put_block(tensor, matrix, row, index,
                  data >= SampleData::gaussian
                      ? draw_quantized(encode, data, stream, channels.branch(index))
                      : draw_codes(encode, data, stream));
      }
    }
  });
  return tensor;
}

}  // namespace

std::string_view name(SampleData data) { return row_of(kKinds, data).name; }

SampleData parse_sample_data(std::string_view text) {
  return parse_name<SampleData>(kKinds, text, "kind of data");
}

SampleOperands draw_operands(const BlockSpec& a, const BlockSpec& b, SampleData data, uint64_t seed,
                             const Context& context) {
  const SampleData weights = data == SampleData::outliers ? SampleData::student_t : data;
  return {draw_matrix(a, data, Random(seed).branch(0), context),
          draw_matrix(b, weights, Random(seed).branch(1), context)};
}

}  // namespace nibblas
