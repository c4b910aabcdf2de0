#include "tune/workload.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "core/check.h"
#include "matmul/call.h"
#include "matmul/tuned.h"
#include "tune/cases.h"

namespace nibblas {
namespace {

using Order = OperandKind::Order;

/// Drawing operands that cannot fit would take long, and end with the process killed.
void check_memory(const TuneRequest& request, const std::array<OperandKind, 3>& kinds) {
  const auto bytes = [](const OperandKind& kind, int64_t rows, int64_t columns) {
    return static_cast<double>(rows * columns) / 8 *
           (kind.format ? storage_bits(element_dtype(*kind.format)) + 0.5
                        : storage_bits(kind.dense));
  };
  const auto copies = static_cast<double>(request.group_count.value_or(1) *
                                          (kinds[1].order == Order::packed ? 2 : 1));
  const double needed = bytes(kinds[0], request.m, request.k) +
                        copies * bytes(kinds[1], request.k, request.n) +
                        2 * bytes(kinds[2], request.m, request.n);
  const auto memory = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (needed > memory) {
    fail("these sizes need {:.1f} GB of memory, and the machine has {:.1f}", needed * 1e-9,
         memory * 1e-9);
  }
}

/// Fills each matrix of `stack` with `matrix`. The copies matter, since they do not share a cache.
void repeat(const void* matrix, int64_t bytes, void* stack, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(static_cast<uint8_t*>(stack) + i * bytes, matrix, bytes);
}

BlockTensor stacked(const BlockTensor& matrix, const Dims& shape) {
  BlockSpec spec = matrix.spec();
  spec.shape = shape;
  spec.axis = matrix.axis + 1;
  const BlockTensor stack(spec);
  repeat(matrix.codes.data, matrix.spec().code_bytes(), stack.codes.data, shape[0]);
  repeat(matrix.scales, matrix.spec().scale_bytes(), stack.scales, shape[0]);
  if (spec.format == Format::nvfp4)
    repeat(matrix.global_scale.data, sizeof(float), stack.global_scale.data, 1);
  return stack;
}

int64_t bytes_of(const Tensor& tensor) {
  return element_count(tensor.shape) * storage_bits(tensor.dtype) / 8;
}

Tensor stacked(const Tensor& matrix, const Dims& shape) {
  const Tensor stack(matrix.dtype, shape);
  repeat(matrix.data, bytes_of(matrix), stack.data, shape[0]);
  return stack;
}

}  // namespace

std::array<OperandKind, 3> operand_kinds(const TuneRequest& request) {
  const auto parse = [](std::string_view what, const std::string& text, const OperandKind& usual) {
    try {
      const bool has_type = !text.empty() && text[0] != ':';
      const std::string name = to_string(usual);
      return parse_operand_kind(has_type ? text : name.substr(0, name.find(':')) + text);
    } catch (const ValueError& error) {
      fail("{}: {}", what, error.what());
    }
  };
  const OperandKind a = parse("A", request.a, {});
  const OperandKind c = parse("C", request.c, {.format = {}});
  if (a.order == Order::packed) fail("A: only B can be packed");
  if (c.format || c.order == Order::packed)
    fail("C: choose from fp32, bf16 and fp16, in row or column order");
  return {a, parse("B", request.b, a), c};
}

Workload::Workload(const TuneRequest& request, const TuneOptions& options, const Context& context)
    : accumulate_(options.accumulate) {
  const auto kinds = operand_kinds(request);
  check_memory(request, kinds);
  const int64_t m = request.m;
  const int64_t n = request.n;
  const int64_t k = request.k;
  const int64_t groups = request.group_count.value_or(0);
  for (int i = 0; i < 3; ++i) operands_[i] = to_string(kinds[i]);
  a_ = draw(kinds[0], Role::a, {m, k}, options.data, context);
  b_ = draw(kinds[1], Role::b, groups > 0 ? Dims{groups, k, n} : Dims{k, n}, options.data, context);
  const bool by_rows = kinds[2].order == Order::row;
  out_ = storage_.emplace(kinds[2].dense, by_rows ? Dims{m, n} : Dims{n, m});
  if (!by_rows) out_ = out_.transposed();

  const auto check = groups > 0 ? check_grouped_call : check_batched_call;
  const Problem whole =
      check(a_, b_, out_, {.accumulate = accumulate_}, context.resolved_isa()).first;
  key_ = tuning_key(a_, b_, whole, groups, context);
  if (groups > 0) group_sizes_ = random_group_sizes(groups, m);
  for (const int64_t rows : groups > 0 ? group_sizes_ : std::vector{m}) {
    if (rows > 0) problems_.emplace_back(whole).a.matrix.rows = rows;
  }
  if (groups == 0) transpose_if_narrow(problems_.front());
  std::ranges::sort(problems_, std::greater(), &Problem::m);
}

Operand Workload::draw(const OperandKind& kind, Role role, const Dims& shape, SampleData data,
                       const Context& context) {
  const bool is_transposed = kind.order != Order::row;
  const Dims stored = is_transposed ? shape.transposed() : shape;
  const Dims matrix = stored.size() == 3 ? stored.without(0) : stored;
  const int k_axis = (role == Role::a) != is_transposed ? 1 : 0;
  const auto finish = [&]<class View>(const auto& drawn, std::type_identity<View>) -> Operand {
    const auto owner = stored.size() == 3 ? stacked(drawn, stored) : drawn;
    const View view = is_transposed ? View(owner).transposed() : View(owner);
    if (kind.order == Order::packed) return pack(view, context);
    memory_.emplace_back(owner);
    return view;
  };
  if (!kind.format) {
    return finish(draw_operand(kind.dense, matrix, k_axis, role, data, 0, context),
                  std::type_identity<TensorView>());
  }
  return finish(draw_operand({*kind.format, matrix, k_axis, kind.layout}, role, data, 0, context),
                std::type_identity<BlockView>());
}

void Workload::run(const std::optional<Tiling>& tiling, const Context& context) const {
  const MatmulOptions options{.tiling = tiling, .accumulate = accumulate_};
  Context untuned = context;
  untuned.tuning = &nothing_tuned_;
  if (group_sizes_.empty()) return matmul(a_, b_, out_, options, untuned);
  grouped_matmul(a_, b_, {group_sizes_}, out_, options, untuned);
}

void Workload::set_reference(const Context& context) {
  run({}, context);
  const auto* bytes = static_cast<const uint8_t*>(out_.data);
  reference_.assign(bytes, bytes + bytes_of(*storage_));
}

bool Workload::gives_reference(const Tiling& tiling, const Context& context) const {
  std::memset(out_.data, 0xFF, reference_.size());  // a NaN that matmul never writes
  run(tiling, context);
  return std::memcmp(out_.data, reference_.data(), reference_.size()) == 0;
}

}  // namespace nibblas
