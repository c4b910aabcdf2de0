#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "input_flags.h"
#include "nibblas/checkpoint.h"

namespace nibblas::cli {

/// Opens a command's inputs, and remembers their files so that no output replaces one.
class Inputs {
 public:
  /// A dense or block tensor from any kind of file. Prints how it was read.
  StoredTensor open(const InputFlags& flags);
  /// Prints what it holds.
  Checkpoint open_whole(const Location& location);

  /// The tensor in a .npy file or a checkpoint. `byte_dtype` is as for open_npy().
  StoredTensor open_described(const Location& location, std::optional<DType> byte_dtype = {});
  /// A file that must hold `spec`, as itself or as bytes. `what` names it in errors.
  SharedBytes open_part(const Location& location, const DenseSpec& spec, const std::string& what);
  /// A block tensor whose codes and scales are in the two files of `flags`.
  StoredTensor open_parts(const InputFlags& flags, const BlockSpec& spec, const std::string& what);
  /// Completes the parts of a block tensor with the scales and the global scale that `flags` name,
  /// as far as it lacks them.
  void add_missing_parts(StoredTensor& tensor, const InputFlags& flags, const std::string& what);
  /// The shape of the codes in a .npy file or a checkpoint. Bytes of 4-bit codes count twice.
  Dims shape_of_codes(const Location& location, Format format);

  const std::vector<std::filesystem::path>& files() const { return files_; }

 private:
  Checkpoint open_remembered(const Location& location);
  StoredTensor open_quietly(const InputFlags& flags);
  SharedBytes open_scales(const Location& location, const BlockSpec& spec, const std::string& what);
  SharedBytes open_global_scale(const std::string& text, const BlockSpec& spec);

  std::vector<std::filesystem::path> files_;
};

/// The name for the tensor in a file that gives it none.
std::string name_from(const Location& location);

void print_reading(const InputFlags& flags, const TensorSpec& spec, std::string_view form = "");

}  // namespace nibblas::cli
