#pragma once

#include "cuda/kernels/dequantize.h"
#include "cuda/kernels/expand.h"
#include "cuda/kernels/few_rows.h"
#include "cuda/kernels/finish.h"
#include "cuda/kernels/fold.h"
#include "cuda/kernels/gather.h"
#include "cuda/kernels/global_scales.h"
#include "cuda/kernels/quantize.h"
#include "cuda/kernels/transpose.h"

#define NIBBLAS_LAUNCH(...) template void launch(const __VA_ARGS__&, int64_t, Stream);

/// For the file that defines launch().
#define NIBBLAS_INSTANTIATE_LAUNCHES               \
  NIBBLAS_LAUNCH(Gather)                           \
  NIBBLAS_LAUNCH(GatherNibbles)                    \
  NIBBLAS_LAUNCH(GatherScales)                     \
  NIBBLAS_LAUNCH(Transpose<4>)                     \
  NIBBLAS_LAUNCH(Transpose<8>)                     \
  NIBBLAS_LAUNCH(Transpose<16>)                    \
  NIBBLAS_LAUNCH(Transpose<32>)                    \
  NIBBLAS_LAUNCH(Transpose<64>)                    \
  NIBBLAS_LAUNCH(Quantize)                         \
  NIBBLAS_LAUNCH(ShareScales)                      \
  NIBBLAS_LAUNCH(Dequantize)                       \
  NIBBLAS_LAUNCH(RaiseMaxima)                      \
  NIBBLAS_LAUNCH(MaximaToScales)                   \
  NIBBLAS_LAUNCH(StoreFloats)                      \
  NIBBLAS_LAUNCH(SurveySpans)                      \
  NIBBLAS_LAUNCH(Fold)                             \
  NIBBLAS_LAUNCH(Expand)                           \
  NIBBLAS_LAUNCH(ExpandDoubles)                    \
  NIBBLAS_LAUNCH(Finish<FoldedSums>)               \
  NIBBLAS_LAUNCH(Finish<BoundedSums>)              \
  NIBBLAS_LAUNCH(Finish<DoubleSums>)               \
  NIBBLAS_LAUNCH(FewRows<DType::e8m0, true>)       \
  NIBBLAS_LAUNCH(FewRows<DType::e8m0, false>)      \
  NIBBLAS_LAUNCH(FewRows<DType::e4m3, true>)       \
  NIBBLAS_LAUNCH(FewRows<DType::e4m3, false>)      \
  NIBBLAS_LAUNCH(FewRows<DType::hif4_scale, true>) \
  NIBBLAS_LAUNCH(FewRows<DType::hif4_scale, false>)
