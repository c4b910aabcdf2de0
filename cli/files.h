// Raw files: bytes with no header, whose size is the only thing that can be checked.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "nibblas/block_tensor.h"
#include "nibblas/file.h"

namespace nibblas::cli {

/// Maps a raw file and requires the size that `shape` implies. `bytes_for` gives the size that any
/// shape would have, so that an error can name one that fits.
MappedFile map_raw(const std::string& path, const std::string& what, const Dims& shape,
                   const std::function<int64_t(const Dims&)>& bytes_for);

/// A block-scaled tensor in two raw files.
class RawBlockFiles {
 public:
  RawBlockFiles(const std::string& codes, const std::string& scales, const BlockSpec& spec,
                const std::string& what);

  BlockView view() const { return {spec_, codes_.data(), scales_.data()}; }

 private:
  BlockSpec spec_;
  MappedFile codes_;
  MappedFile scales_;
};

/// Refuses an output that is one of the inputs, under any name.
void check_not_an_input(const std::string& output, std::span<const std::string> inputs);

}  // namespace nibblas::cli
