// Descriptors become views here, with the checks that several operators share.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "boundary.h"
#include "descriptors.h"
#include "nibblas/tensor.h"

namespace nibblas::aclnn {

using DTypes = std::initializer_list<DType>;
inline constexpr DTypes kFloats = {DType::float32, DType::float16, DType::bfloat16};
inline constexpr DTypes kShortFloats = {DType::float16, DType::bfloat16};

template <class T>
bool is_among(T value, std::initializer_list<T> choices) {
  return std::find(choices.begin(), choices.end(), value) != choices.end();
}

/// A view, and the name of its parameter. The checks throw, and the errors use that name.
struct Argument : MutableTensorView {
  std::string_view name;

  bool is_empty() const { return element_count(shape) == 0; }
  /// Whether the second to last axis is the inner one in memory.
  bool is_transposed() const;
  Argument transposed_if(bool wanted) const {
    return wanted ? Argument{transposed(), name} : *this;
  }

  void check_dtype(DTypes allowed) const;
  void check_rank(int least, int most) const;
  void check_shape(std::initializer_list<Dims> allowed) const;
  void check_not_empty() const;
  /// 4-bit elements must fill whole bytes along the inner axis. Other types pass.
  void check_pairs() const;
};

/// A tensor in ND or another format that only names the axes.
Argument input(const aclTensor* tensor, std::string_view name);
Argument output(const aclTensor* tensor, std::string_view name);

bool is_nz(aclFormat format);

struct NzArgument {
  Argument matrices;           ///< What the tensor stands for. It has no data.
  MutableTensorView fractals;  ///< Its storage: that of the transpose, if `matrices` is transposed.
};

NzArgument nz_argument(const aclTensor* tensor, std::string_view name);

/// Scratch with the same shape and orientation as `nz.matrices`, and a step that fills it.
Argument unpacked(const NzArgument& nz, Steps& steps);

/// A row-major copy in scratch, and a step that fills it.
Argument converted(const Argument& argument, DType dtype, Steps& steps);

/// A FLOAT weight holds 8 FLOAT4_E2M1 codes in each element. Any other is returned as it is.
Argument as_codes(Argument weight);

/// CANN takes null or an empty tensor for an optional argument that is left out.
bool is_given(const aclTensor* tensor);

}  // namespace nibblas::aclnn
