// Each thread of a block is a fiber. A warp runs alone until it reaches a barrier, so that a
// missing barrier shows. The instructions follow the PTX manual.

#include <ucontext.h>

#include <cmath>
#include <memory>
#include <span>

#include "cuda/emulator/emulator.h"
#include "cuda/kernels/simt.h"
#include "formats/dense.h"
#include "formats/scale_rules.h"

namespace nibblas::cuda {
namespace {

enum class Stop { barrier, shuffle, tiles, end };

struct Fiber {
  static constexpr int kStackBytes = 64 << 10;

  ucontext_t context;
  std::unique_ptr<char[]> stack{new char[kStackBytes]};
  Stop stop;
  // The operands of the instruction at which it stopped.
  Words<4> a;
  Words<2> b;
  Floats<4> sums;
};

ucontext_t scheduler;
Fiber* running = nullptr;
int running_index = 0;
const std::function<void(int)>* block_body = nullptr;

void stop_at(Stop stop) {
  emulator::require(running != nullptr, "launch.cpp lists each kernel whose threads meet");
  running->stop = stop;
  swapcontext(&running->context, &scheduler);
}

/// A fiber serves one thread of every block.
void serve_blocks() {
  for (;; stop_at(Stop::end)) (*block_body)(running_index);
}

Fiber* create_fibers() {
  static Fiber fibers[KernelShape::kThreads];
  for (Fiber& fiber : fibers) {
    getcontext(&fiber.context);
    fiber.context.uc_stack = {fiber.stack.get(), 0, Fiber::kStackBytes};
    makecontext(&fiber.context, serve_blocks, 0);
    fiber.context.uc_stack = {};  // or AddressSanitizer would clear its shadow at each switch
  }
  return fibers;
}

double half_of(uint32_t pair, int half) { return float_of(pair >> 16 * half << 16); }

/// Tensor cores truncate their sums.
float truncated(double x) {
  const auto nearest = static_cast<float>(x);
  return std::abs(nearest) > std::abs(x) ? std::nextafter(nearest, 0.0F) : nearest;
}

void multiply_warp_tiles(std::span<Fiber> warp) {
  for (int lane = 0; lane < kWarp; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const int row = lane / 4 + i / 2 * 8;
      const int column = lane % 4 * 2 + i % 2;
      double sum = warp[lane].sums[i];
      for (int k = 0; k < 16; ++k) {
        sum += half_of(warp[row % 8 * 4 + k % 8 / 2].a[k / 8 * 2 + row / 8], k % 2) *
               half_of(warp[column * 4 + k % 8 / 2].b[k / 8], k % 2);
      }
      warp[lane].sums[i] = truncated(sum);
    }
  }
}

Stop run_warp(std::span<Fiber> warp, int first) {
  while (true) {
    for (int lane = 0; lane < kWarp; ++lane) {
      running = &warp[lane];
      running_index = first + lane;
      swapcontext(&scheduler, &running->context);
      emulator::require(running->stop == warp[0].stop, "a whole warp meets at one instruction");
    }
    running = nullptr;
    if (warp[0].stop == Stop::tiles) {
      multiply_warp_tiles(warp);
    } else if (warp[0].stop == Stop::shuffle) {
      for (int lane = 0; lane < kWarp; ++lane) warp[lane].b[0] = warp[lane ^ warp[lane].a[1]].a[0];
    } else {
      return warp[0].stop;
    }
  }
}

}  // namespace

void emulator::run_block(int threads, const std::function<void(int)>& body) {
  static Fiber* const fibers = create_fibers();
  block_body = &body;
  for (Stop stop = Stop::barrier; stop != Stop::end;) {
    stop = run_warp({fibers, kWarp}, 0);
    for (int first = kWarp; first < threads; first += kWarp)
      require(run_warp({fibers + first, kWarp}, first) == stop, "a whole block meets at a barrier");
  }
}

void sync_block() { stop_at(Stop::barrier); }

uint32_t shuffle_xor(uint32_t value, int mask) {
  emulator::require(running != nullptr && mask < kWarp, "a shuffle stays inside a warp");
  running->a = {{value, static_cast<uint32_t>(mask)}};
  stop_at(Stop::shuffle);
  return running->b[0];
}

void multiply_tiles(const Words<4>& a, const Words<2>& b, Floats<4>& sums) {
  running->a = a;
  running->b = b;
  running->sums = sums;
  stop_at(Stop::tiles);
  sums = running->sums;
}

uint32_t atomic_add(uint32_t* to, uint32_t value) {
  return (emulator::atomic_word(to) += value) - value;
}

void atomic_max(uint32_t* to, uint32_t value) {
  uint32_t& word = emulator::atomic_word(to);
  word = std::max(word, value);
}

uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i)
    result |= ((uint64_t{high} << 32 | low) >> 8 * (selector >> 4 * i & 7) & 0xFF) << 8 * i;
  return result;
}

float widen_float16(uint32_t bits) { return load_float(&bits, DType::float16, 0); }

uint32_t multiply_pairs(uint32_t a, uint32_t b) {
  const auto product = [&](int half) {
    const auto x = static_cast<float>(half_of(a, half) * half_of(b, half));
    return std::isnan(x) ? 0x7FFF : bits_of(round_mantissa(x, 7)) >> 16;
  };
  return product(0) | product(1) << 16;
}

}  // namespace nibblas::cuda
