// Calls of every aclnn operator, and of the runtime. Each ends in success or in a status with a
// cause, and touches no memory but that of its arguments.

#include <cstdlib>

#include "aclnn_call.h"
#include "aclnnop/aclnn_batch_matmul.h"
#include "aclnnop/aclnn_cast.h"
#include "aclnnop/aclnn_convert_weight_to_int4_pack.h"
#include "aclnnop/aclnn_dynamic_mx_quant.h"
#include "aclnnop/aclnn_dynamic_mx_quant_v2.h"
#include "aclnnop/aclnn_dynamic_mx_quant_v3.h"
#include "aclnnop/aclnn_grouped_matmul_v5.h"
#include "aclnnop/aclnn_matmul.h"
#include "aclnnop/aclnn_mm.h"
#include "aclnnop/aclnn_npu_format_cast.h"
#include "aclnnop/aclnn_permute.h"
#include "aclnnop/aclnn_quant_matmul_v5.h"
#include "aclnnop/aclnn_quant_matmul_weight_nz.h"
#include "aclnnop/aclnn_trans_quant_param_v2.h"
#include "aclnnop/aclnn_weight_quant_batch_matmul_v2.h"
#include "nibblas/matmul.h"
#include "nibblas/permute.h"

#define PHASES(function) function##GetWorkspaceSize, function

namespace nibblas::fuzz {
namespace {

constexpr aclDataType kFp4 = ACL_FLOAT4_E2M1;
constexpr aclDataType kFp8 = ACL_FLOAT8_E4M3FN;
constexpr aclDataType kScale = ACL_FLOAT8_E8M0;

aclDataType some_float(Choices& c) { return c.among({ACL_BF16, ACL_FLOAT16, ACL_FLOAT}); }
aclDataType some_code(Choices& c) {
  return c.among({kFp4, kFp8, ACL_FLOAT8_E5M2, ACL_FLOAT4_E1M2});
}
aclDataType some_type(Choices& c) {
  return c.among({some_float(c), some_code(c), ACL_HIFLOAT8, ACL_HIFLOAT4, ACL_INT32, ACL_INT64});
}

Dims joined(Dims front, const Dims& back) {
  for (const int64_t extent : back) front.push_back(extent);
  return front;
}

Dims some_batch(Choices& c) { return Dims::filled(c.among({0, 0, 1, 2, 4}), c.among({2, 1, 0})); }
Dims some_sizes(Choices& c) {
  return {c.usually(c.extent()), c.usually(c.extent()), c.usually(c.extent())};
}

Dims paired_scales(const Dims& codes, int axis) {
  return BlockSpec{Format::mxfp4, codes, axis, ScaleLayout::ascend}.scale_shape();
}

void try_permute(Choices& c, Call& call) {
  const Dims shape = c.usually_shape(c.shape(0, 8));
  Dims axes;
  for (int axis = 0; axis < shape.size(); ++axis) {
    axes.push_back(axis);
    std::swap(axes.back(), axes[c.between(0, axis)]);
  }
  const aclDataType dtype = some_type(c);
  call.run(PHASES(aclnnPermute), call.tensor(dtype, shape, c.between(0, 2)), call.array(axes),
           call.tensor(dtype, permuted_shape(shape, axes), c.between(0, 2)));
}

void try_casts(Choices& c, Call& call) {
  const Dims shape = c.usually_shape(c.shape(0, 4));
  const auto either_form = [&](aclDataType dtype) {
    return c.flip() ? call.nz_tensor(dtype, shape, c.flip()) : call.tensor(dtype, shape, c.flip());
  };
  const aclDataType to = some_type(c);
  call.run(PHASES(aclnnCast), either_form(some_type(c)), to, either_form(to));
  call.run(PHASES(aclnnNpuFormatCast), either_form(to), either_form(to));

  int64_t* storage = nullptr;
  uint64_t rank = 0;
  int format = static_cast<int>(c.usually(c.among({ACL_FORMAT_FRACTAL_NZ, ACL_FORMAT_ND})));
  succeeded(aclnnNpuFormatCastCalculateSizeAndFormat(either_form(to), format, c.between(-1, 44),
                                                     &storage, &rank, &format));
  delete[] storage;
}

/// FP4 codes, or a FLOAT tensor that holds 8 of them in each element.
aclTensor* fp4_weight(Choices& c, Call& call, Dims shape, bool transposed) {
  if (shape.size() < 2 || !c.flip()) return call.tensor(kFp4, shape, transposed);
  shape[shape.size() - 1 - transposed] /= 8;
  return call.tensor(ACL_FLOAT, shape, transposed);
}

void try_packing(Choices& c, Call& call) {
  const Dims shape = c.usually_shape(c.shape(1, 3));
  call.run(PHASES(aclnnConvertWeightToINT4Pack), call.tensor(ACL_FLOAT, shape, c.flip()),
           fp4_weight(c, call, shape, c.flip()));
  call.run(PHASES(aclnnTransQuantParamV2), call.tensor(ACL_FLOAT, shape), call.usually_none(),
           call.tensor(ACL_UINT64, shape, c.flip()));
}

void try_quantize(Choices& c, Call& call) {
  const Dims shape = c.usually_shape(c.shape(1, 7));
  const int axis = c.between(0, shape.size() - 1);
  const int64_t block = c.among({32, 64, 96, 1024});
  Dims pairs = joined(shape, {2});
  pairs[axis] = (element_count({shape[axis]}) + 2 * block - 1) / (2 * block);
  const aclDataType code = some_code(c);
  std::string mode = c.usually_text(c.among({"rint", "round", "floor"}));
  const auto run = [&](auto prepare, Call::Launch launch, auto... more) {
    call.run(prepare, launch, call.tensor(some_float(c), shape, c.between(0, 2)), c.usually(axis),
             c.rarely() ? nullptr : mode.data(), c.usually(code), c.usually(block),
             c.usually(c.between(0, 2)), more..., call.tensor(code, shape, c.flip()),
             call.tensor(kScale, pairs, c.between(0, 2)));
  };
  switch (c.between(1, 3)) {
    case 1: return run(PHASES(aclnnDynamicMxQuant));
    case 2: return run(PHASES(aclnnDynamicMxQuantV2), c.usually_real(0));
    default: return run(PHASES(aclnnDynamicMxQuantV3), c.usually_real(0), c.usually_real(0));
  }
}

void try_dense_matmul(Choices& c, Call& call) {
  const Dims mnk = some_sizes(c);
  const Dims a = c.rarely() ? Dims{mnk[2]} : joined(some_batch(c), {mnk[0], mnk[2]});
  const Dims b = c.rarely() ? Dims{mnk[2]} : joined(some_batch(c), {mnk[2], mnk[1]});
  const auto [prepare, launch] =
      c.among({std::pair(PHASES(&aclnnMatmul)), std::pair(PHASES(&aclnnMm)),
               std::pair(PHASES(&aclnnBatchMatMul))});
  call.run(prepare, launch, call.tensor(some_float(c), a, c.flip()),
           call.tensor(some_float(c), b, c.flip()),
           call.tensor(some_float(c), matmul_shape(a, b), c.flip()),
           static_cast<int8_t>(c.usually(c.between(0, 4))));
}

void try_quant_matmul(Choices& c, Call& call) {
  const Dims mnk = some_sizes(c);
  const Dims a = joined(some_batch(c), {mnk[0], mnk[2]});
  const Dims b = joined(some_batch(c), {mnk[2], mnk[1]});
  const bool a_flag = c.flip(), a_view = c.flip(), b_flag = c.flip(), b_view = c.flip();
  const Dims x1 = a_flag ? a.transposed() : a;
  const Dims x2 = b_flag ? b.transposed() : b;
  const bool is_nz = c.flip();
  call.run(is_nz ? aclnnQuantMatmulWeightNzGetWorkspaceSize : aclnnQuantMatmulV5GetWorkspaceSize,
           is_nz ? aclnnQuantMatmulWeightNz : aclnnQuantMatmulV5,
           call.tensor(some_code(c), x1, a_view),
           is_nz ? call.nz_tensor(c.rarely() ? ACL_FLOAT : some_code(c), x2, b_view)
                 : call.tensor(some_code(c), x2, b_view),
           call.tensor(kScale, paired_scales(x1, a_flag ? -2 : -1), 2 * a_view),
           call.tensor(kScale, paired_scales(x2, b_flag ? -1 : -2), 2 * b_view),
           call.usually_none(), call.usually_none(), call.usually_none(), call.usually_none(),
           c.flip() ? call.tensor(some_float(c), joined(Dims::filled(c.between(0, 2), 1), {mnk[1]}))
                    : nullptr,
           a_flag, b_flag, c.usually(32), call.tensor(some_float(c), matmul_shape(a, b), c.flip()));
}

void try_weight_matmuls(Choices& c, Call& call) {
  const Dims mnk = some_sizes(c);
  const int64_t m = mnk[0], n = mnk[1], k = mnk[2];
  const int64_t blocks = (element_count({k}) + 31) / 32;
  const aclDataType half = some_float(c);
  const bool transposed = c.flip();
  call.run(PHASES(aclnnWeightQuantBatchMatmulV2), call.tensor(half, {m, k}),
           fp4_weight(c, call, {k, n}, transposed), call.tensor(kScale, {blocks, n}, transposed),
           call.usually_none(), call.usually_none(), call.usually_none(),
           c.flip() ? call.tensor(half, {n}) : nullptr, static_cast<int>(c.usually(32)),
           call.tensor(half, {m, n}, c.flip()));
  call.run(PHASES(aclnnQuantMatmulV5), call.tensor(kFp8, {m, k}), call.tensor(kFp4, {n, k}),
           call.usually_none(), call.tensor(half, {n, blocks}, c.flip()),
           call.tensor(ACL_UINT64, {1, n}), nullptr, nullptr, nullptr, call.usually_none(),
           c.rarely(), !c.rarely(), c.usually(32), call.tensor(half, {m, n}, c.flip()));
}

void try_grouped_matmul(Choices& c, Call& call) {
  const Dims mnk = some_sizes(c);
  const int64_t groups = c.between(1, 4);
  const int list_type = c.between(0, 2);
  std::vector<int64_t> list;
  for (int64_t group = 0, total = 0; group < groups; ++group) {
    const int size = c.between(0, 20);
    if (list_type == 2) list.push_back(c.usually(c.between(0, 3)));
    list.push_back(c.usually(list_type == 0 ? total += size : size));
  }
  const bool n_first = c.flip(), as_view = c.flip();
  const Dims x{mnk[0], mnk[2]};
  const Dims weight = n_first ? Dims{groups, mnk[1], mnk[2]} : Dims{groups, mnk[2], mnk[1]};
  const auto one = [&](auto dtype, const Dims& shape, int transposed = 0) {
    return call.list(call.tensor(dtype, shape, transposed));
  };
  const auto none = [&] { return call.list(call.usually_none()); };
  call.run(PHASES(aclnnGroupedMatmulV5), one(some_code(c), x), one(some_code(c), weight, as_view),
           c.flip() ? one(ACL_FLOAT, {groups, mnk[1]}) : nullptr,
           one(kScale, paired_scales(weight, n_first ? 2 : 1), 2 * as_view), none(), nullptr,
           nullptr, one(kScale, paired_scales(x, 1)),
           call.integers(list, list_type == 2 ? Dims{groups, 2} : Dims{groups}), nullptr, nullptr,
           nullptr, c.usually(3), c.usually(0), c.usually(list_type), c.usually(0), nullptr,
           one(some_float(c), {mnk[0], mnk[1]}, c.flip()), none(), nullptr);
}

void try_runtime(Choices& c, Call& /*call*/) {
  const size_t size = c.usually(c.between(1, 99));
  void* memory = nullptr;
  if (!succeeded(aclrtMalloc(&memory, size, ACL_MEM_MALLOC_HUGE_FIRST))) return;
  aclrtStream stream = nullptr;
  succeeded(aclrtCreateStream(&stream));
  if (c.rarely()) succeeded(aclrtDestroyStream(stream));
  const auto place = [&] { return static_cast<char*>(memory) + c.between(0, 99) % size; };
  const auto count = [&] { return c.usually(c.between(0, 99)); };
  succeeded(aclrtMemset(place(), count(), 1, count()));
  succeeded(aclrtMemcpyAsync(place(), count(), place(), count(),
                             static_cast<aclrtMemcpyKind>(c.usually(3)), stream));
  int64_t value[2] = {};
  aclDestroyScalar(aclCreateScalar(value, static_cast<aclDataType>(c.wild_integer())));
  succeeded(aclrtDestroyStream(stream));
  require(!succeeded(aclrtFreeHost(memory)) && succeeded(aclrtFree(memory)) &&
              !succeeded(aclrtFree(memory)),
          "memory is freed once, by the function that goes with it");
}

}  // namespace
}  // namespace nibblas::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace nibblas::fuzz;
  Choices choices(data, size);
  setenv("NIBBLAS_SOC", choices.among({"", "ascend950", "ascend960pr", "ascend910b"}), 1);
  const auto attempt =
      choices.among({try_permute, try_casts, try_packing, try_quantize, try_dense_matmul,
                     try_quant_matmul, try_weight_matmuls, try_grouped_matmul, try_runtime});
  Call call(choices);
  accepts([&] { attempt(choices, call); });
  return 0;
}
