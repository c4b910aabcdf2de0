#pragma once

#include <array>
#include <optional>
#include <string>

#include "inputs.h"

namespace nibblas::cli {

struct OutputFlags {
  /// --output.
  void declare_dense(Flags& flags, const std::string& help, Need need = Need::required);
  /// That, and the flags that send a block tensor's other parts to files of their own.
  void declare(Flags& flags, const std::string& help, Need need = Need::required);

  bool splits_parts() const { return scales || global_scale; }

  Location file;
  std::optional<Location> scales;
  std::optional<Location> global_scale;
};

/// What each Part's file is to hold, if there is one.
using PartFiles = std::array<std::optional<TensorSpec>, 3>;

/// A dense or block tensor on its way to any kind of file. Nothing appears before commit().
class Output {
 public:
  /// `tensor`'s name is used where the flags give none.
  Output(const OutputFlags& flags, const NamedSpec& tensor, const Inputs& inputs);
  Output(const OutputFlags& flags, const std::string& name, const PartFiles& parts,
         const Inputs& inputs);

  const TensorSink& sink() const { return sink_; }
  /// Prints what was written.
  void commit();

 private:
  void start(const Location& location, const NamedSpec& tensor, const Inputs& inputs);

  OutputFiles files_;
  TensorSink sink_;
  std::string written_;
};

/// Writes a tensor that is already whole.
void write_output(const OutputFlags& flags, const StoredTensor& tensor, const Inputs& inputs);

}  // namespace nibblas::cli
