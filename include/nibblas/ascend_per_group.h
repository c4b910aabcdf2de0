// Golden outputs for Ascend's per-group ("T-CG") product, whose weights have 16-bit scales where
// MX has powers of two. It follows CANN's reference script, and has not been checked on a device.
#pragma once

#include <optional>

#include "nibblas/context.h"
#include "nibblas/tensor.h"

namespace nibblas::ascend {

/// Packs float32 factors as the fixpipe takes them: the top 19 bits of each in a uint64 or int64
/// word, with bit 46 set. Float32 offsets, which only integer outputs use, go to bits 37 to 45:
/// rounded to even, and held to -256..255. All three have one shape.
void to_scale_words(const TensorView& factors, const std::optional<TensorView>& offsets,
                    const MutableTensorView& words, const Context& context = {});

struct PerGroupWeight {
  TensorView codes;   ///< e2m1 [N, K], where K is a multiple of 32.
  TensorView scales;  ///< float16 or bfloat16 [N, K / 32].
  TensorView words;   ///< [N], from to_scale_words().
};

/// out [M, N] = a [M, K] x the weight's transpose, times each column's word. `a` is e4m3. As on the
/// device, a code times its scale is rounded to the scale's type and then to e4m3. It expands both
/// operands to bfloat16.
void per_group_matmul(const TensorView& a, const PerGroupWeight& weight,
                      const MutableTensorView& out, const Context& context = {});

}  // namespace nibblas::ascend
