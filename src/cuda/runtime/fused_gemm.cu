// The int8 product of kernels/fused.h, for sm_90.
//
// A cluster of two blocks takes 256 x 256 sums, and stays for further tiles. Each block has 128 of
// the rows, and copies half of the columns for both. K passes through a ring of stages, each with
// 128 bytes of every row and column, and with zeros past the edges. One thread fills the ring, and
// two warp groups multiply 64 rows each. At the end of K, a warp passes its sums through shared
// memory, 64 columns at a time, so that each lane gets eight neighbours.

#include <cudaTypedefs.h>

#include <string>

#include "core/integer.h"
#include "cuda/device.h"
#include "cuda/kernels/fused.h"
#include "cuda/runtime/hopper.h"
#include "cuda/runtime/per_device.h"

namespace nibblas::cuda {
namespace {

using namespace hopper;

constexpr int kCluster = 2;
constexpr int kTile = 256;
constexpr int kBlockRows = kTile / kCluster;
constexpr int kGroupRows = 64;
constexpr int kWarpRows = 16;
constexpr int kGroups = kBlockRows / kGroupRows;
constexpr int kThreads = (1 + kGroups) * kGroupThreads;
constexpr int kStageDepth = 128;
constexpr int kStages = 4;
constexpr int kPassColumns = 64;

/// Padded against bank conflicts.
using Passage = int32_t[kWarpRows][kPassColumns + 4];

struct Stage {
  int8_t a[kBlockRows][kStageDepth];
  int8_t b[kTile][kStageDepth];
};

struct Shared {
  Stage stages[kStages];
  Passage passages[kBlockRows / kWarpRows];
  Barrier filled[kStages];
  Barrier emptied[kStages];
};

struct Arguments {
  CUtensorMap a;
  CUtensorMap b;
  FusedGemm gemm;
  int row_tiles;
  int tiles;
  int steps;
};

/// Calls visit(row, column) with the corner of each tile of this block. Rows run fastest, so the
/// clusters share a panel's rows and a few of its columns in the cache.
template <class Visit>
NIBBLAS_DEVICE void for_each_tile(const Arguments& arguments, Visit visit) {
  for (int tile = blockIdx.x / kCluster; tile < arguments.tiles; tile += gridDim.x / kCluster) {
    visit(tile % arguments.row_tiles * kTile + blockIdx.x % kCluster * kBlockRows,
          tile / arguments.row_tiles * kTile);
  }
}

NIBBLAS_DEVICE void fill_stages(const Arguments& arguments, Shared& shared) {
  const int half = blockIdx.x % kCluster * kBlockRows;
  uint32_t turn = 0;
  for_each_tile(arguments, [&](int row, int column) {
    for (int k = 0; k < arguments.steps * kStageDepth; k += kStageDepth, ++turn) {
      Stage& stage = shared.stages[turn % kStages];
      Barrier& filled = shared.filled[turn % kStages];
      shared.emptied[turn % kStages].wait(~(turn / kStages) & 1);
      filled.arrive_expecting(sizeof stage);
      copy_tile(arguments.a, row, k, stage.a, filled);
      broadcast_tile(arguments.b, column + half, k, stage.b[half], filled, (1 << kCluster) - 1);
    }
  });
}

/// Registers have no index, so each pass has its own stores.
NIBBLAS_DEVICE void pass_on(const GroupSums& sums, int first, Passage& passage) {
  const int lane = threadIdx.x % kWarp;
  NIBBLAS_UNROLLED
  for (int pass = 0; pass < kTile; pass += kPassColumns) {
    if (pass != first) continue;
    NIBBLAS_UNROLLED
    for (int i = 0; i < kPassColumns / 2; i += 2) {
      write(&passage[lane / 4 + i / 2 % 2 * 8][i / 4 * 8 + lane % 4 * 2],
            Vector<int32_t, 2>{{sums[pass / 2 + i], sums[pass / 2 + i + 1]}});
    }
  }
}

NIBBLAS_DEVICE void finish_rows(const FusedGemm& gemm, int top, int left, const GroupSums& sums,
                                Passage& passage) {
  constexpr int kRowLanes = kPassColumns / 8;
  const int lane = threadIdx.x % kWarp;
  const int offset = lane % kRowLanes * 8;
  NIBBLAS_ROLLED
  for (int first = 0; first < kTile; first += kPassColumns) {
    pass_on(sums, first, passage);
    __syncwarp();
    const int column = left + first + offset;
    if (column < gemm.ending.columns) {
      const FusedGemm::Columns columns = gemm.columns_from(column);
      NIBBLAS_ROLLED
      for (int i = lane / kRowLanes; i < kWarpRows && top + i < gemm.rows; i += kWarp / kRowLanes)
        gemm.finish(top + i, column, columns, read<Vector<int32_t, 8>>(&passage[i][offset]));
    }
    __syncwarp();
  }
}

NIBBLAS_DEVICE void multiply_stages(const Arguments& arguments, Shared& shared) {
  const int thread = threadIdx.x - kGroupThreads;
  const int warp = thread / kWarp;
  const auto release = [&](uint32_t turn) {
    if (thread % kGroupThreads < kCluster)
      shared.emptied[turn % kStages].arrive_in(thread % kGroupThreads);
  };
  uint32_t turn = 0;
  GroupSums sums = {};
  for_each_tile(arguments, [&](int row, int column) {
    for (int step = 0; step < arguments.steps; ++step, ++turn) {
      const Stage& stage = shared.stages[turn % kStages];
      const uint64_t a = describe_tile(stage.a[thread / kGroupThreads * kGroupRows]);
      const uint64_t b = describe_tile(stage.b);
      shared.filled[turn % kStages].wait(turn / kStages & 1);
      begin_products();
      NIBBLAS_UNROLLED
      for (int k = 0; k < kStageDepth; k += 32)
        start_product(a + k / 16, b + k / 16, step > 0 || k > 0, sums);
      end_products();
      wait_for_products<1>(sums);
      if (step > 0) release(turn - 1);
    }
    wait_for_products<0>(sums);
    release(turn - 1);
    finish_rows(arguments.gemm, row + warp * kWarpRows, column, sums, shared.passages[warp]);
  });
}

__global__ void __cluster_dims__(kCluster) __launch_bounds__(kThreads, 1)
    fused_entry(const __grid_constant__ Arguments arguments) {
  extern __shared__ __align__(1024) uint8_t memory[];  // the period of the swizzle
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  if (threadIdx.x < kStages) {
    shared.filled[threadIdx.x].start(1);
    shared.emptied[threadIdx.x].start(kCluster * kGroups);
  }
  sync_cluster();
  if (threadIdx.x < kGroupThreads) {
    give_up_registers<40>();
    if (threadIdx.x == 0) fill_stages(arguments, shared);
  } else {
    claim_registers<232>();
    multiply_stages(arguments, shared);
  }
  sync_cluster();  // the other block may still arrive at this one's barriers
}

int attribute(cudaDeviceAttr which) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, current_device()), "cudaDeviceGetAttribute");
  return value;
}

/// How many clusters run at once, or 0 on another architecture.
int count_clusters() {
  if (attribute(cudaDevAttrComputeCapabilityMajor) != 9) return 0;
  check(cudaFuncSetAttribute(fused_entry, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             sizeof(Shared)),
        "cudaFuncSetAttribute");
  const cudaLaunchConfig_t config{kCluster, kThreads, sizeof(Shared)};
  int clusters = 0;
  check(cudaOccupancyMaxActiveClusters(&clusters, fused_entry, &config),
        "cudaOccupancyMaxActiveClusters");
  return clusters;
}

/// It is looked up, so that the library loads where there is no driver.
PFN_cuTensorMapEncodeTiled_v12000 find_encoder() {
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000,
                                         cudaEnableDefault),
        "cudaGetDriverEntryPointByVersion");
  if (function == nullptr) throw DeviceError("the driver has no cuTensorMapEncodeTiled");
  return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
}

CUtensorMap map_digits(const int8_t* digits, uint64_t rows, uint64_t depth) {
  static const auto encode = find_encoder();
  const uint64_t extents[] = {depth, rows};
  const uint32_t box[] = {kStageDepth, kBlockRows};
  const uint32_t steps[] = {1, 1};
  CUtensorMap map;
  const CUresult status =
      encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 2, const_cast<int8_t*>(digits), extents, &depth,
             box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    throw DeviceError("cuTensorMapEncodeTiled failed with status " + std::to_string(status));
  return map;
}

}  // namespace

bool has_fused_gemm() { return per_device<count_clusters>() > 0; }

void run_fused_gemm(const FusedGemm& gemm, Stream stream) {
  const auto row_tiles = static_cast<int>(ceil_div(gemm.rows, kTile));
  const Arguments arguments{map_digits(gemm.a.digits, gemm.rows, gemm.depth),
                            map_digits(gemm.b.digits, gemm.ending.columns, gemm.depth),
                            gemm,
                            row_tiles,
                            row_tiles * static_cast<int>(ceil_div(gemm.ending.columns, kTile)),
                            static_cast<int>(ceil_div(gemm.depth, kStageDepth))};
  void* parameters[] = {const_cast<Arguments*>(&arguments)};
  const int clusters = std::min(arguments.tiles, per_device<count_clusters>());
  check(cudaLaunchKernel(fused_entry, clusters * kCluster, kThreads, parameters, sizeof(Shared),
                         stream),
        "launching a kernel");
}

}  // namespace nibblas::cuda
