#include "nibblas/dist/window.h"

#include <climits>

#include "core/check.h"
#include "dist/job.h"

namespace nibblas::dist {
namespace {

void check_rank(const Job& job, int rank) {
  if (rank < 0 || rank >= job.size) fail("there is no rank {} among {}", rank, job.size);
}

void check_flag(int flag) {
  if (flag < 0 || flag >= kFlags) fail("a flag must be 0 to {}, not {}", kFlags - 1, flag);
}

int64_t bytes_of(DType dtype) { return storage_bits(dtype) / 8; }

}  // namespace

void check_part_size(DType dtype, int64_t rows, int64_t columns) {
  if (storage_bits(dtype) < 8) fail<TypeError>("a window holds {} codes as uint8", name(dtype));
  if (rows < 0 || rows > INT_MAX || columns < 0 || columns > INT_MAX / bytes_of(dtype)) {
    fail("a matrix in a window has 0 to 2^31 - 1 rows, of as many bytes, so not [{}, {}] of {}",
         rows, columns, name(dtype));
  }
}

int Window::rank() const { return job_.rank; }
int Window::size() const { return job_.size; }
const Context& Window::context() const { return job_.context; }

bool Window::uses_messages() const {
  return !job_.is_shared || std::ssize(job_.shared->members()) < job_.size;
}

int64_t Window::told(Term term, int rank) const {
  check_rank(job_, rank);
  const Offer& offer = *job_.offers[rank];
  const auto index = static_cast<int>(term);
  if (index < 0 || index >= offer.count) fail("this call has no term {}", index);
  return offer.values[index];
}

Interval Window::shard(Term term, int rank) const {
  const int64_t size = told(term, rank);
  int64_t begin = 0;
  for (int before = 0; before < rank; ++before)
    begin += job_.offers[before]->values[static_cast<int>(term)];
  return {begin, begin + size};
}

MutableTensorView Window::allocate(DType dtype, int64_t rows, int64_t columns) {
  check_part_size(dtype, rows, columns);
  const int64_t bytes = rows * columns * bytes_of(dtype);
  const int64_t start = round_up(job_.window_used, kCacheLine);
  if (bytes == 0) return {job_.window, dtype, {rows, columns}};
  if (start + bytes > job_.own_offer().window_bytes)
    fail("the window has no room for [{}, {}] of {}: reserve it", rows, columns, name(dtype));
  job_.window_used = start + bytes;
  return {job_.window + start, dtype, {rows, columns}, {columns, 1}};
}

void Window::publish(int reader, int flag, const TensorView& part) {
  check_rank(job_, reader);
  check_flag(flag);
  if (part.rank() != 2 || part.strides.size() != 2)
    fail("a part must be a matrix, not of shape {}", to_string(part.shape));
  const int64_t rows = part.shape[0];
  const int64_t columns = part.shape[1];
  check_part_size(part.dtype, rows, columns);
  if (rows == 0 || columns == 0) return;
  const int64_t stride = rows > 1 ? part.strides[0] : columns;
  if ((columns > 1 && part.strides[1] != 1) || stride < columns || stride > INT_MAX) {
    fail("a part must have contiguous rows, but shape {} has strides {}", to_string(part.shape),
         to_string(part.strides));
  }
  const int64_t element = bytes_of(part.dtype);
  const int64_t offset =
      reinterpret_cast<intptr_t>(part.data) - reinterpret_cast<intptr_t>(job_.window);
  if (offset < 0 || (rows - 1) * stride + columns > (job_.window_used - offset) / element)
    fail("a part must lie in memory from Window::allocate()");
  job_.publish(reader, flag,
               {static_cast<const uint8_t*>(part.data), rows, columns * element, stride * element});
}

void Window::expect(int source, int flag, DType dtype, int64_t rows, int64_t columns) {
  check_rank(job_, source);
  check_flag(flag);
  check_part_size(dtype, rows, columns);
  job_.expect(source, flag, dtype, rows, columns * bytes_of(dtype));
}

bool Window::arrived(int flag) {
  check_flag(flag);
  if (job_.arrived(flag)) return true;
  job_.progress();
  return job_.arrived(flag);
}

void Window::wait(int flag) {
  check_flag(flag);
  job_.wait(flag);
}

TensorView Window::part(int source, int flag) {
  check_rank(job_, source);
  check_flag(flag);
  const Channel& from = job_.channel(source, flag);
  if (from.expected != job_.call) fail("flag {} is not expected from rank {}", flag, source);
  if (from.part.data == nullptr) job_.wait(flag);
  const int64_t element = bytes_of(from.dtype);
  return {from.part.data,
          from.dtype,
          {from.part.rows, from.part.row_bytes / element},
          {from.part.pitch / element, 1}};
}

}  // namespace nibblas::dist
