#include "cuda/aligned.h"

#include "cuda/copy.h"
#include "cuda/launch.h"

namespace nibblas::cuda {

Aligned::Aligned(const TensorView& view, int axis, int64_t length, bool must_copy, Stream stream)
    : original_(bytes_of(view.data), view.dtype, view.shape, view.strides), view_(original_) {
  const int bits = storage_bits(view.dtype);
  const int64_t per_vector = 8 * kAlignment / bits;
  pitch_ = round_up(length, per_vector);
  bool suits = !must_copy && view.shape[axis] == length && view.strides[axis] == 1 &&
               is_aligned(view.data, kAlignment);
  for (int i = 0; i < view.rank(); ++i) {
    if (i == axis || view.shape[i] == 1) continue;
    suits = suits && view.strides[i] >= length && view.strides[i] % per_vector == 0;
  }
  if (suits) return;

  int64_t stride = pitch_;
  for (int i = view.rank() - 1; i >= 0; --i) {
    view_.strides[i] = i == axis ? 1 : stride;
    if (i != axis) stride *= view.shape[i];
  }
  bytes_ = stride / per_vector * kAlignment;
  copy_ = allocate(bytes_, stream);
  view_.data = copy_.get();
}

Aligned Aligned::input(const TensorView& view, int axis, int64_t length, Stream stream,
                       bool high_nibble) {
  const Aligned aligned(view, axis, length, high_nibble, stream);
  if (!aligned.copy_) return aligned;
  if (view.shape[axis] < length) fill_zeros(aligned.data(), aligned.bytes_, stream);
  copy_bits(view, aligned.view_, stream, high_nibble);
  return aligned;
}

Aligned Aligned::output(const MutableTensorView& view, int axis, int64_t length, Stream stream) {
  return {view, axis, length, false, stream};
}

void Aligned::deliver(Stream stream) const {
  if (copy_) copy_bits(view_, original_, stream);
}

int64_t Aligned::stride(int axis) const {
  return (view_.shape[axis] > 1 ? view_.strides[axis] : pitch_) * storage_bits(view_.dtype) / 8;
}

}  // namespace nibblas::cuda
