// The instructions of sm_90a that fused_gemm.cu uses: barriers that count bytes, tile copies, and
// products of a warp group. Addresses are those of shared memory.
#pragma once

#include <cuda.h>

#include "cuda/kernels/simt.h"

namespace nibblas::cuda::hopper {

inline constexpr int kGroupThreads = 4 * kWarp;

NIBBLAS_DEVICE uint32_t address_of(const void* shared) { return __cvta_generic_to_shared(shared); }

NIBBLAS_DEVICE void sync_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

/// A phase ends once all its arrivals, and all the bytes that they announced, are there.
struct Barrier {
  uint64_t state;

  NIBBLAS_DEVICE void start(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address_of(this)), "r"(arrivals));
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }

  NIBBLAS_DEVICE void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address_of(this)),
                 "r"(bytes)
                 : "memory");
  }

  /// Arrives at this barrier's twin in a block of the cluster.
  NIBBLAS_DEVICE void arrive_in(int block) {
    asm volatile(
        "{ .reg .b32 twin; mapa.shared::cluster.u32 twin, %0, %1;"
        "  mbarrier.arrive.shared::cluster.b64 _, [twin]; }" ::"r"(address_of(this)),
        "r"(block)
        : "memory");
  }

  /// Waits until the current phase's parity differs from this one.
  NIBBLAS_DEVICE void wait(uint32_t parity) {
    asm volatile(
        "{ .reg .pred ended; again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;"
        "  @!ended bra again; }" ::"r"(address_of(this)),
        "r"(parity)
        : "memory");
  }
};

NIBBLAS_DEVICE void copy_tile(const CUtensorMap& from, int row, int k, void* to, Barrier& done) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3}], [%4];" ::"r"(address_of(to)),
      "l"(&from), "r"(k), "r"(row), "r"(address_of(&done))
      : "memory");
}

/// The same, to the twins of `to` and `done` in each block that has a bit in `blocks`.
NIBBLAS_DEVICE void broadcast_tile(const CUtensorMap& from, int row, int k, void* to, Barrier& done,
                                   uint16_t blocks) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(address_of(to)),
      "l"(&from), "r"(k), "r"(row), "r"(address_of(&done)), "h"(blocks)
      : "memory");
}

template <int kCount>
NIBBLAS_DEVICE void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}

template <int kCount>
NIBBLAS_DEVICE void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

/// A warp's 16 of the 64 x 256 sums. For each 8 columns, lane 4 g + t holds columns 2 t and
/// 2 t + 1 of row g, and then of row g + 8.
using GroupSums = int32_t[128];

/// Describes rows of 128 bytes that a tile copy has swizzled, in groups of 8.
NIBBLAS_DEVICE uint64_t describe_tile(const void* tile) {
  constexpr uint64_t kSwizzled = uint64_t{1} << 62;
  constexpr uint64_t kGroupPitch = uint64_t{8 * 128 / 16} << 32;
  return kSwizzled | kGroupPitch | (address_of(tile) & 0x3FFFF) / 16;
}

NIBBLAS_DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
NIBBLAS_DEVICE void end_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits until at most kRunning batches of products are unfinished.
template <int kRunning>
NIBBLAS_DEVICE void wait_for_products(GroupSums& sums) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kRunning) : "memory");
  if constexpr (kRunning == 0) {
    NIBBLAS_UNROLLED
    for (int32_t& sum : sums) asm volatile("" : "+r"(sum)::"memory");  // no read moves above this
  }
}

#define NIBBLAS_SUMS_4(i) "+r"(sums[i]), "+r"(sums[i + 1]), "+r"(sums[i + 2]), "+r"(sums[i + 3])
#define NIBBLAS_SUMS_16(i) \
  NIBBLAS_SUMS_4(i), NIBBLAS_SUMS_4(i + 4), NIBBLAS_SUMS_4(i + 8), NIBBLAS_SUMS_4(i + 12)
#define NIBBLAS_SUMS_64(i) \
  NIBBLAS_SUMS_16(i), NIBBLAS_SUMS_16(i + 16), NIBBLAS_SUMS_16(i + 32), NIBBLAS_SUMS_16(i + 48)
#define NIBBLAS_TEN(n) \
  "%" #n "0,%" #n "1,%" #n "2,%" #n "3,%" #n "4,%" #n "5,%" #n "6,%" #n "7,%" #n "8,%" #n "9,"

/// Starts sums [64, 256] = (adds ? sums : 0) + a [64, 32] x transpose(b [256, 32]), in int8.
NIBBLAS_DEVICE void start_product(uint64_t a, uint64_t b, bool adds, GroupSums& sums) {
  // clang-format off
  asm volatile(
      "{ .reg .pred adds; setp.ne.b32 adds, %130, 0;"
      "  wgmma.mma_async.sync.aligned.m64n256k32.s32.s8.s8 {"
      NIBBLAS_TEN() NIBBLAS_TEN(1) NIBBLAS_TEN(2) NIBBLAS_TEN(3) NIBBLAS_TEN(4) NIBBLAS_TEN(5)
      NIBBLAS_TEN(6) NIBBLAS_TEN(7) NIBBLAS_TEN(8) NIBBLAS_TEN(9) NIBBLAS_TEN(10) NIBBLAS_TEN(11)
      "%120,%121,%122,%123,%124,%125,%126,%127}, %128, %129, adds; }"
      : NIBBLAS_SUMS_64(0), NIBBLAS_SUMS_64(64)
      : "l"(a), "l"(b), "r"(adds ? 1 : 0));
  // clang-format on
}

#undef NIBBLAS_SUMS_4
#undef NIBBLAS_SUMS_16
#undef NIBBLAS_SUMS_64
#undef NIBBLAS_TEN

}  // namespace nibblas::cuda::hopper
