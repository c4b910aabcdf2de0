#pragma once

#include "io/checkpoint_writer.h"
#include "nibblas/model.h"

namespace nibblas {

/// config.json, with the quantization_config that describes `tensors`, and the source's tokenizer
/// and other settings. Throws ValueError if the convention's loader would misread the model.
SideFiles model_files(std::span<const NamedSpec> tensors, const ModelOptions& options);

}  // namespace nibblas
