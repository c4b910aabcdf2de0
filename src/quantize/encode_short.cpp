// The second pass over an ordinary tile: its runs of values become runs of codes, in the output
// itself where that has the same form.

#include "quantize/encode_short.h"

#include <algorithm>
#include <utility>

#include "formats/dense.h"
#include "quantize/block_scales.h"
#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantize/encode_short.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "quantize/short_kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

struct Job {
  Isa isa;
  const TileState& state;
  const Recipe& recipe;
  Format format;
  Values values;
  uint8_t* to;
  int64_t to_stride;  ///< Bytes from one run of codes to the next.
  bool streams;

  /// Only some kernels need them.
  const float* make_factors() const {
    choose_factors(isa, state, recipe, format);
    return state.buffers.factors;
  }
};

/// Whole blocks of any format, and whole vectors of any codes.
constexpr int kStep = std::max(64, 2 * kByteLanes);
static_assert(kStep <= kElementGroup);

/// kernel(values, place) gives codes. A place counts elements: through the tile where blocks run
/// along the rows, and otherwise through the rows of factors.
template <class Kernel>
HWY_NOINLINE void encode_runs(const Job& job, const Kernel& given) {
  // Copies stay in registers, where a store of bytes could change the originals.
  const Kernel kernel = given;
  const Values values = job.values;
  const bool streams = job.streams;
  const bool down = job.state.grid.rows().blocked;
  const int64_t per_group = job.format == Format::hif4 ? group_pitch(job.state) : 0;
  const int64_t last = std::max<int64_t>(values.length - kStep, 0);
  for (int64_t run = 0; run < values.runs; ++run) {
    const uint8_t* from = values.data + run * values.run_bytes;
    uint8_t* to = job.to + run * job.to_stride;
    const uint64_t place = down ? run / 4 * per_group : run * values.length;
    for (int64_t next = 0; next < values.length; next += kStep) {
      values.fetch_late<kStep * Kernel::kBytes>(run, next);
      const uint64_t first = std::min(next, last);
      for (int i = 0; i < kStep; i += 8 / Kernel::kBits * kByteLanes) {
        const uint64_t at = first + i;
        write_vector(kernel(from + at * Kernel::kBytes, place + at), to + at / (8 / Kernel::kBits),
                     streams);
      }
    }
  }
}

template <Order kOrder>
using E2M1Encoder = NibbleEncoder<kE2M1Table, kOrder>;
template <Order kOrder>
using E1M2Encoder = NibbleEncoder<kE1M2Table, kOrder>;

template <DType kDType, int kSpan, Scaling kScaling, template <Order> class Encoder>
void encode_by_factors(const Job& job) {
  using Mixed = Encoder<Order::mixed>;
  encode_runs(job, FactorKernel<kDType, kSpan, kScaling, Mixed>{Mixed(job.recipe.format->element),
                                                                job.make_factors()});
}

template <DType kDType, int kSpan, template <Order> class Encoder>
void encode_mx(const Job& job) {
  if constexpr (kDType != DType::bfloat16 && kSpan == 1) {  // offsets would have to be mixed too
    encode_by_factors<kDType, kSpan, Scaling::multiply, Encoder>(job);
  } else {
    using Ordered = Encoder<kDType == DType::bfloat16 ? Order::plain : Order::mixed>;
    using Kernel = OffsetKernel<kDType, kSpan, Ordered>;
    const Ordered encoder(job.recipe.format->element);
    auto* HWY_RESTRICT offsets =
        reinterpret_cast<typename Kernel::Offset*>(job.state.buffers.factors);
    const uint32_t* HWY_RESTRICT scales = job.state.buffers.scales;
    for (int64_t i = 0, count = job.state.grid.block_count(job.state.tile); i < count; ++i)
      offsets[i] = encoder.offset_for(static_cast<int>(scales[i])) * 0x10001U;
    encode_runs(job, Kernel{encoder, offsets});
  }
}

/// Tables for a tile that has one global scale, and is long enough to repay making them.
const Nvfp4Tables* nvfp4_tables(const Job& job) {
  const auto& [grid, tile, buffers] = job.state;
  const float global = buffers.globals[0];
  const bool shared = tile.rows.size == 1 || grid.rows().global == 0;
  if (job.recipe.scaling != Scaling::divide || !shared || tile.rows.size * tile.pitch < 2048 ||
      !Nvfp4Tables::serves(global)) {
    return nullptr;
  }
  thread_local float made_for = 0;
  thread_local Nvfp4Tables tables;
  if (std::exchange(made_for, global) != global) tables.set(global);
  return &tables;
}

template <DType kDType, bool kDown>
void encode_format(const Job& job) {
  constexpr int kMx = kDown ? 1 : 32;
  constexpr int kNvfp4 = kDown ? 1 : 16;
  const TileBuffers& buffers = job.state.buffers;
  switch (job.format) {
    case Format::mxfp4: return encode_mx<kDType, kMx, E2M1Encoder>(job);
    case Format::mxfp4_e1m2: return encode_mx<kDType, kMx, E1M2Encoder>(job);
    case Format::mxint8: return encode_runs(job, Int8Kernel<kDType, kMx>{job.make_factors()});
    case Format::nvfp4:
      if (const Nvfp4Tables* tables =
              kDType == DType::bfloat16 && !kDown ? nvfp4_tables(job) : nullptr)
        return encode_runs(job, Nvfp4Kernel{tables, buffers.scales});
      return job.recipe.scaling == Scaling::divide
                 ? encode_by_factors<kDType, kNvfp4, Scaling::divide, E2M1Encoder>(job)
                 : encode_by_factors<kDType, kNvfp4, Scaling::multiply, E2M1Encoder>(job);
    case Format::hif4:
      if constexpr (kDown) {
        return encode_by_factors<kDType, 1, Scaling::multiply_in_bfloat16, E1M2Encoder>(job);
      } else {
        return encode_runs(job, Hif4Kernel<kDType>{job.recipe.hif4_tables, buffers.scales});
      }
    default: return encode_mx<kDType, kMx, ByteEncoder>(job);
  }
}

template <bool kDown>
void encode_dtype(const Job& job) {
  with_float_dtype(job.values.dtype,
                   [&](auto dtype) HWY_ATTR { encode_format<dtype.value, kDown>(job); });
}

/// Returns whether the codes went to the output, and not to their buffer.
bool encode_short(Isa isa, const TileState& state, const Values& values, const Recipe& recipe,
                  const MutableBlockView& out) {
  const auto& [grid, tile, buffers] = state;
  const int bits = storage_bits(out.codes.dtype);
  const bool direct = values.runs * values.length == tile.rows.size * tile.columns.size &&
                      values.length >= kStep &&
                      (values.runs == tile.rows.size || grid.rows().codes == tile.pitch);
  uint8_t* to = direct ? element_address(out.codes, tile.codes) : buffers.codes;
  const int64_t stride = (direct ? grid.rows().codes : tile.pitch) * bits / 8;
  const bool aligned =
      (reinterpret_cast<uintptr_t>(to) | stride) % kByteLanes == 0 && values.length % kStep == 0;
  const Job job{isa,    state, recipe, out.format,
                values, to,    stride, direct && aligned && grid.streams()};
  const auto encode = grid.rows().blocked ? encode_dtype<true> : encode_dtype<false>;
  encode(job);
  return direct;
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nibblas {

bool has_short_path(const Recipe& recipe) { return !recipe.rounding; }

void encode_short(Isa isa, const TileState& state, const Values& values, const Recipe& recipe,
                  const MutableBlockView& out) {
  if (!NIBBLAS_DISPATCH(isa, encode_short)(isa, state, values, recipe, out))
    write_packed_codes(isa, state, out.codes);
}

}  // namespace nibblas
#endif
