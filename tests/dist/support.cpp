#include "dist/support.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <thread>

namespace nibblas::dist {

void meet_idly(MPI_Comm group) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(group, &request);
  for (int done = 0; done == 0; std::this_thread::sleep_for(std::chrono::milliseconds(1)))
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

void in_groups(std::initializer_list<int> sizes, const std::function<void(MPI_Comm)>& visit) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int group = 0;
  int end = 0;
  for (const int size : sizes) group += rank >= (end += size) ? 1 : 0;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, group, rank, &comm);
  visit(comm);
  MPI_Comm_free(&comm);
}

void on_every_job(const std::function<void(Communicator&)>& visit) {
  // Creating one takes longer than a test does.
  static std::vector<std::pair<int, std::unique_ptr<Communicator>>> jobs;
  const auto add = [](MPI_Comm group) {
    for (const int ranks_per_host : {0, 1, 2}) {
      const CommunicatorOptions options{.timeout = 120, .ranks_per_host = ranks_per_host};
      jobs.emplace_back(ranks_per_host, std::make_unique<Communicator>(group, options));
    }
  };
  if (jobs.empty()) {
    in_groups({1, 3}, add);
    in_groups({2}, add);
    in_groups({}, add);
  }
  for (const auto& [ranks_per_host, comm] : jobs) {
    SCOPED_TRACE(testing::Message() << comm->size() << " ranks, ranks_per_host " << ranks_per_host);
    visit(*comm);
    meet_idly(MPI_COMM_WORLD);  // or a quick group would time out on a slow one in the next job
  }
}

void on_both_transports(const std::function<void(MPI_Comm, CommunicatorOptions)>& visit) {
  in_groups({3}, [&](MPI_Comm group) {
    int size = 0;
    MPI_Comm_size(group, &size);
    if (size < 3) return;
    for (const int ranks_per_host : {0, 1}) {
      SCOPED_TRACE(testing::Message() << "ranks_per_host " << ranks_per_host);
      visit(group, {.timeout = 120, .ranks_per_host = ranks_per_host});
    }
  });
}

void try_everywhere(Trial trial) {
  // Nine jobs of 16 calls meet each of the 144 pairs once.
  constexpr int kCalls = 16;
  const std::vector<Kind> kinds = all_kinds();
  uint64_t seed = 0;
  on_every_job([&](Communicator& comm) {
    for (int call = 0; call < kCalls; ++call, ++seed) {
      SCOPED_TRACE(testing::Message() << "seed " << seed);
      trial(comm, kinds[seed % kinds.size()], kinds[seed / kinds.size() % kinds.size()], seed);
    }
  });
}

std::vector<Kind> all_kinds() {
  std::vector<Kind> kinds = {{{}, DType::float32}, {{}, DType::bfloat16}, {{}, DType::float16}};
  for (const Format format : all_formats()) kinds.push_back({format});
  return kinds;
}

DType any_float(Dice& dice) {
  return dice.among({DType::float32, DType::bfloat16, DType::float16});
}

Tensor converted(const TensorView& x, DType dtype) {
  Tensor result(dtype, x.shape);
  cast(x, result, {}, {.threads = 1});
  return result;
}

Tensor random_floats(DType dtype, const Dims& shape, uint64_t seed) {
  static const std::vector<float> pool = [] {
    Dice dice(1);
    std::vector<float> values(1 << 18);
    for (float& value : values) {
      const uint64_t bits = dice.bits();
      value = std::bit_cast<float>(
          static_cast<uint32_t>((bits & 0x807FFFFF) | (120 + (bits >> 61)) << 23));
    }
    return values;
  }();
  const uint64_t start = seed * 0x9E3779B97F4A7C15 % (pool.size() - element_count(shape));
  return converted({&pool[start], DType::float32, shape}, dtype);
}

Values::Values(const Kind& kind, const Dims& shape, uint64_t seed, bool is_plain) {
  const uint64_t choice = is_plain ? 0 : seed * 0xD1342543DE82EF95 >> 40;
  is_transposed_ = choice % 3 == 2;
  dense_ = random_floats(kind.dtype, is_transposed_ ? shape.transposed() : shape, seed);
  if (!kind.format) return;
  BlockSpec spec{*kind.format, dense_->shape, is_transposed_ ? -2 : -1};
  const uint64_t layout = choice / 3 % 6;
  if (layout > 2)
    spec.layout = static_cast<ScaleLayout>(spec.format == Format::hif4 ? 1 : layout - 2);
  if (spec.format == Format::nvfp4 && choice / 18 % 2 == 0) spec.global_scope = GlobalScope::row;
  blocks_.emplace(spec);
  quantize(*dense_, *blocks_, {}, {.threads = 1});
}

Operand Values::as_a() const {
  if (blocks_) return is_transposed_ ? BlockView(*blocks_).transposed() : BlockView(*blocks_);
  return is_transposed_ ? TensorView(*dense_).transposed() : TensorView(*dense_);
}

Operand Values::as_b(bool prepack) const {
  const auto right = [&](const auto& view) {
    const auto b = is_transposed_ ? view : view.transposed();
    return prepack ? Operand(pack(b, {.threads = 1})) : Operand(b);
  };
  return blocks_ ? right(BlockView(*blocks_)) : right(TensorView(*dense_));
}

MutableOperand Values::as_output() const {
  if (blocks_) return MutableBlockView(*blocks_);
  return MutableTensorView(*dense_);
}

Operand Values::part(int axis, const Interval& indices) const {
  if (blocks_) return slice(BlockView(*blocks_), axis, indices.begin, indices.end);
  return slice(TensorView(*dense_), axis, indices.begin, indices.end);
}

std::vector<Interval> random_split(Dice& dice, int64_t total, int ranks, int64_t step) {
  std::vector<int64_t> cuts = {0, total};
  for (int i = 1; i < ranks; ++i)
    cuts.push_back(dice.between(0, static_cast<int>(total / step)) * step);
  std::ranges::sort(cuts);
  std::vector<Interval> parts(ranks);
  for (int i = 0; i < ranks; ++i) parts[i] = {cuts[i], cuts[i + 1]};
  return parts;
}

Output::Output(DType dtype, int64_t rows, int64_t columns, uint64_t seed)
    : storage(dtype, {rows + 1, columns + 3}) {
  std::memset(storage.data, 0xFF, storage.bytes());
  const Dims choices[] = {{columns, 1}, {columns + 3, 1}, {1, rows + 1}};
  static_cast<MutableTensorView&>(*this) = {
      storage.data, dtype, {rows, columns}, choices[seed % 3]};
}

Tensor product_of(const Operand& a, const Operand& b, const MatmulOptions& options) {
  Tensor out(DType::float32, matmul_shape(shape_of(a), shape_of(b), options.activation));
  matmul(a, b, out, options, {.threads = 1});
  return out;
}

std::vector<float> floats_of(const Operand& x) {
  std::vector<float> values(element_count(shape_of(x)));
  const MutableTensorView out(values.data(), DType::float32, shape_of(x));
  if (const auto* dense = std::get_if<TensorView>(&x)) {
    cast(*dense, out, {}, {.threads = 1});
  } else {
    dequantize(std::get<BlockView>(x), out, {.threads = 1});
  }
  return values;
}

TensorView matrix_of(const std::vector<float>& values, int64_t rows, int64_t columns) {
  return {values.data(), DType::float32, {rows, columns}};
}

TensorView block_of(const TensorView& matrix, const Interval& rows, const Interval& columns) {
  return slice(slice(matrix, 0, rows.begin, rows.end), 1, columns.begin, columns.end);
}

testing::AssertionResult has_bits_of(const TensorView& actual, const TensorView& expected) {
  if (actual.shape != expected.shape) {
    return testing::AssertionFailure()
           << to_string(actual.shape) << " is not " << to_string(expected.shape);
  }
  const std::vector<float> got = floats_of(actual);
  const std::vector<float> wanted = floats_of(TensorView(converted(expected, actual.dtype)));
  if (got.empty() || std::memcmp(got.data(), wanted.data(), 4 * got.size()) == 0)
    return testing::AssertionSuccess();
  size_t i = 0;
  while (std::bit_cast<uint32_t>(got[i]) == std::bit_cast<uint32_t>(wanted[i])) ++i;
  return testing::AssertionFailure() << "element " << i << " of " << to_string(actual.shape)
                                     << " is " << got[i] << ", not " << wanted[i];
}

}  // namespace nibblas::dist
