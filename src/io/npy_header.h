// The start of a .npy file: a magic string, a version, a length, and a Python dict literal.
#pragma once

#include <cstdint>
#include <string>

#include "nibblas/dims.h"
#include "nibblas/file.h"

namespace nibblas {

struct NpyHeader {
  std::string descr;
  bool fortran_order = false;
  Dims shape;
  int64_t data_offset = 0;
};

NpyHeader parse_npy_header(const SharedBytes& file);

/// A version 1 header for a row-major array.
std::string npy_header_for(std::string_view descr, const Dims& shape);

}  // namespace nibblas
