// NumPy's .npy files (docs/files.md).
#pragma once

#include <filesystem>
#include <optional>

#include "nibblas/stored.h"

namespace nibblas {

/// Reads versions 1 to 3. The result shares `file`, unless the elements have to be rearranged:
/// Fortran order, big-endian, or 4 bits wide. `byte_dtype` says what untyped bytes hold, which is
/// how NumPy saves most of ml_dtypes' types. Throws FileError.
StoredTensor parse_npy(const SharedBytes& file, std::optional<DType> byte_dtype = {});

/// Maps and parses a file. The tensor is named after it.
StoredTensor open_npy(const std::filesystem::path& path, std::optional<DType> byte_dtype = {});

/// Writes the header. Fill the sink, then commit the file.
PartSink start_npy(OutputFile& file, const DenseSpec& spec);

}  // namespace nibblas
