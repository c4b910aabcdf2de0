// All the tasks' pieces form one line of steps. Threads compute steps side by side, and then take
// turns to write them in order. So reading and writing overlap with the arithmetic, the output may
// be a pipe, and threads on a busy machine sleep instead of spinning at a barrier for each piece.
#include "nibblas/recode.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "core/check.h"
#include "core/parallel.h"
#include "core/views.h"
#include "formats/traced_call.h"
#include "recode/global_scales.h"
#include "recode/piece_recoder.h"
#include "recode/pieces.h"

namespace nibblas {
namespace {

class Turns {
 public:
  /// Waits until the steps before `step` are over. False means that one of them failed.
  bool wait_for(int64_t step) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return over_ >= step || failed_; });
    return !failed_;
  }

  void end_step(bool failed) {
    const std::scoped_lock lock(mutex_);
    ++over_;
    failed_ |= failed;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  int64_t over_ = 0;
  bool failed_ = false;
};

bool can_recode(const TensorSpec& from, const TensorSpec& to) {
  const auto* from_block = std::get_if<BlockSpec>(&from);
  const auto* to_block = std::get_if<BlockSpec>(&to);
  if (shape_of(from) != shape_of(to)) return false;
  if (from_block == nullptr || to_block == nullptr) {
    return !std::holds_alternative<OpaqueSpec>(from) && !std::holds_alternative<OpaqueSpec>(to);
  }
  return from_block->format == to_block->format &&
         from_block->blocked_axis() == to_block->blocked_axis() &&
         from_block->global_scope == to_block->global_scope;
}

/// What a piece of the output is made from.
StoredTensor source_of(const RecodeTask& task, Piece piece) {
  if (task.transposes) piece.shape = piece.shape.transposed();
  return piece_of(task.from, piece);
}

/// A copy is one step. Any other task has a step for each piece, after another for each if its
/// global scales must be found first.
struct TaskState {
  TaskState(const RecodeTask& task, const QuantizeOptions& options, int64_t first)
      : begin(first), first_write(first), end(first + 1) {
    TensorSpec from = task.from.spec;
    if (task.transposes) {
      from = with_shape(from, task.from.dense().shape.transposed());
    } else if (to_string(from) == to_string(task.to)) {
      return;
    }
    if (!can_recode(from, task.to))
      fail("{} cannot become {}", to_string(from), to_string(task.to));
    pieces.emplace(std::array{from, task.to}, task.transposes,
                   std::max(options.block_size.value_or(1), 1));
    const auto* dense = std::get_if<DenseSpec>(&from);
    if (const auto* block = std::get_if<BlockSpec>(&task.to);
        block != nullptr && dense != nullptr) {
      check_float(dense->dtype, "a tensor to quantize");
      if (quantizing.emplace(*block, *pieces, options).needs_largest())
        first_write += pieces->size();
    }
    if (is_wide_float(from)) deviation.emplace();
    end = first_write + pieces->size();
  }

  int64_t begin;
  int64_t first_write;
  int64_t end;
  std::optional<Pieces> pieces;
  std::optional<PieceOptions> quantizing;
  std::optional<Deviation> deviation;
};

class Recoder {
 public:
  Recoder(std::span<const RecodeTask> tasks, const RecodeOptions& options)
      : tasks_(tasks), options_(options) {
    for (const RecodeTask& task : tasks) {
      steps_ = states_.emplace_back(task, options.quantize, steps_).end;
    }
  }

  void run(const Context& context) {
    const auto workers = static_cast<int>(std::min<int64_t>(context.resolved_threads(), steps_));
    piece_context_ = workers > 1 ? Context{1, context.resolved_isa()} : context;
    std::vector<PieceRecoder> recoders(workers);
    parallel_for(steps_, workers, context, [&](int64_t step, int worker) {
      try {
        run_step(step, recoders[worker]);
      } catch (...) {
        turns_.end_step(true);
        throw;
      }
      turns_.end_step(false);
    });
  }

 private:
  void run_step(int64_t step, PieceRecoder& recoder) {
    const size_t index =
        std::ranges::upper_bound(states_, step, {}, &TaskState::end) - states_.begin();
    const RecodeTask& task = tasks_[index];
    TaskState& state = states_[index];
    if (!state.pieces) {
      if (turns_.wait_for(step)) write_tensor(task.from, task.sink, options_.progress);
    } else if (step < state.first_write) {
      find_largest(task, state, step);
    } else {
      recode_piece(task, state, step, recoder);
    }
    if (step + 1 == state.end && options_.done && turns_.wait_for(step)) {
      options_.done(index, state.deviation);
    }
  }

  void find_largest(const RecodeTask& task, TaskState& state, int64_t step) {
    const Piece piece = (*state.pieces)[step - state.begin];
    const StoredTensor input = source_of(task, piece);
    const float largest = largest_finite_magnitude(input.dense());
    if (!turns_.wait_for(step)) return;
    state.quantizing->note_largest(piece, largest);
    evictor_.done_with(input);
  }

  void recode_piece(const RecodeTask& task, TaskState& state, int64_t step, PieceRecoder& recoder) {
    if (state.first_write > state.begin && !turns_.wait_for(state.first_write)) return;
    const Piece piece = (*state.pieces)[step - state.first_write];
    const StoredTensor source = source_of(task, piece);
    const StoredTensor input =
        task.transposes ? recoder.transposed(source, piece_context_) : source;
    float global_scale = 0;
    const StoredTensor& output = recoder.recode(
        input, with_shape(task.to, piece.shape),
        state.quantizing ? state.quantizing->for_piece(piece, global_scale) : QuantizeOptions{},
        options_.cast, piece_context_);
    const Deviation deviation =
        state.deviation ? recoder.deviation(input, piece_context_) : Deviation{};
    const std::vector<int64_t> offsets = part_offsets(task.to, piece);

    if (!turns_.wait_for(step)) return;
    for (size_t part = 0; part < output.parts.size(); ++part) {
      task.sink.at(part)(offsets[part], output.parts[part].span());
    }
    if (state.deviation) *state.deviation += deviation;
    evictor_.done_with(source);
    if (options_.progress) options_.progress(stored_bytes(input.spec));
  }

  std::span<const RecodeTask> tasks_;
  const RecodeOptions& options_;
  std::vector<TaskState> states_;
  int64_t steps_ = 0;
  Context piece_context_;
  Turns turns_;
  Evictor evictor_;
};

/// Under the types of the largest tensor.
Operation describe_tasks(std::span<const RecodeTask> tasks) {
  Operation operation{.name = "recode", .shapes = std::format("{} tensors", tasks.size())};
  int64_t largest = -1;
  for (const RecodeTask& task : tasks) {
    const int64_t bytes = stored_bytes(task.from.spec) + stored_bytes(task.to);
    operation.bytes += bytes;
    if (std::exchange(largest, std::max(largest, bytes)) >= bytes) continue;
    operation.types = type_name(task.from.spec);
    operation.output_type = type_name(task.to);
  }
  return operation;
}

}  // namespace

void recode(std::span<const RecodeTask> tasks, const RecodeOptions& options,
            const Context& context) {
  const TracedCall call(context, [&] { return describe_tasks(tasks); });
  Recoder(tasks, options).run(call.context());
}

}  // namespace nibblas
