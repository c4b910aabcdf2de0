#pragma once

#include <initializer_list>
#include <optional>

#include "nibblas/block_tensor.h"
#include "nibblas/context.h"

namespace nibblas {

/// What a profile tells of one argument.
struct TracedTensor {
  TracedTensor(const TensorView& view);
  TracedTensor(const BlockView& view);
  TracedTensor(const Dims& shape, std::string_view type, int64_t bytes)
      : shape(shape), type(type), bytes(bytes) {}

  Dims shape;
  std::string_view type;
  int64_t bytes;
};

/// The last tensor is the output.
Operation describe_operation(std::string_view name, std::initializer_list<TracedTensor> tensors);

/// Tells the context's sink, if there is one, that an operator runs for as long as this lives. The
/// operator goes on with context(). Without a sink nothing is described.
class TracedCall {
 public:
  template <class Describe>
  TracedCall(const Context& context, Describe describe) : given_(context) {
    if (context.trace == nullptr) return;
    own_ = context;
    own_->trace = context.trace->begin(describe(), context);
  }

  template <class Input, class Output>
  TracedCall(const Context& context, std::string_view name, const Input& x, const Output& out)
      : TracedCall(context, [&] { return describe_operation(name, {as_read(x), as_read(out)}); }) {}

  TracedCall(const TracedCall&) = delete;
  TracedCall& operator=(const TracedCall&) = delete;
  ~TracedCall() {
    if (own_) own_->trace->end();
  }

  const Context& context() const { return own_ ? *own_ : given_; }

 private:
  static TracedTensor as_read(const TensorView& view) { return view; }
  static TracedTensor as_read(const BlockView& view) { return view; }

  const Context& given_;
  std::optional<Context> own_;
};

}  // namespace nibblas
