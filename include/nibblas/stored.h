// Tensors as files hold them: named, contiguous, and in up to three parts (docs/files.md).
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "nibblas/block_tensor.h"
#include "nibblas/file.h"
#include "nibblas/tensor.h"

namespace nibblas {

struct DenseSpec {
  DType dtype = DType::float32;
  Dims shape;

  int64_t bytes() const { return contiguous_bytes(dtype, shape); }
};

/// A safetensors tensor that no view can describe. It can be listed and copied.
struct OpaqueSpec {
  std::string dtype;  ///< As the file spells it.
  Dims shape;
  int64_t bytes = 0;
};

using TensorSpec = std::variant<DenseSpec, BlockSpec, OpaqueSpec>;

const Dims& shape_of(const TensorSpec& spec);
/// The name of the dtype or the block format.
std::string type_name(const TensorSpec& spec);
/// For example "mxfp4 [64, 160], axis 1, plain scales [64, 5]".
std::string to_string(const TensorSpec& spec);
int64_t stored_bytes(const TensorSpec& spec);

/// A tensor's parts, in order. Only a block tensor has scales, and only nvfp4 a global scale.
enum Part : uint8_t { kElements, kScales, kGlobalScale };

/// Each part as an ordinary array. Codes and scales are uint8, with the last axis in bytes.
std::vector<DenseSpec> part_specs(const TensorSpec& spec);

/// Copies share the bytes, and keep a mapped file mapped.
struct StoredTensor {
  std::string name;
  TensorSpec spec;
  std::vector<SharedBytes> parts;

  /// Each throws TypeError for another kind of tensor. The data may have any alignment.
  TensorView dense() const;
  BlockView blocks() const;
};

int64_t total_bytes(std::span<const StoredTensor> tensors);

/// Names a contiguous view, with no copy. The caller keeps its memory alive.
StoredTensor stored(std::string name, const TensorView& view);
StoredTensor stored(std::string name, const BlockView& view);

/// Takes the bytes of one part, in any order.
using PartSink = std::function<void(int64_t offset, std::span<const uint8_t> bytes)>;
/// Where a tensor is written: one sink for each part.
using TensorSink = std::vector<PartSink>;

/// A sink for the `size` bytes of the file from `start` on. The file must outlive it.
PartSink sink_into(OutputFile& file, int64_t start, int64_t size);

/// Is told of each further run of input bytes that is done. It may throw to stop the work.
using Progress = std::function<void(int64_t bytes)>;

/// Copies the bytes, with few of them resident at a time.
void write_tensor(const StoredTensor& tensor, const TensorSink& sink,
                  const Progress& progress = {});

}  // namespace nibblas
