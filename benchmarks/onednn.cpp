#include "onednn.h"

#include <format>
#include <oneapi/dnnl/dnnl.hpp>
#include <vector>

using nibblas::DType;
using nibblas::Isa;
using nibblas::Tensor;
using Type = dnnl::memory::data_type;
using Tag = dnnl::memory::format_tag;

void limit_onednn_to(Isa isa) {
  if (isa == Isa::avx2) dnnl::set_max_cpu_isa(dnnl::cpu_isa::avx2);
  if (isa == Isa::avx512_vnni) dnnl::set_max_cpu_isa(dnnl::cpu_isa::avx512_core_vnni);
  if (isa == Isa::avx_vnni) dnnl::set_max_cpu_isa(dnnl::cpu_isa::avx2_vnni);
}

std::string onednn_version() {
  const auto* version = dnnl::version();
  return std::format("oneDNN {}.{}.{}", version->major, version->minor, version->patch);
}

struct OnednnMatmul::State {
  /// Our allocator asks for huge pages, so the peer's buffers come from it too.
  dnnl::memory allocate(const dnnl::memory::desc& layout) {
    buffers.emplace_back(DType::float32,
                         nibblas::Dims{static_cast<int64_t>(layout.get_size() / 4 + 1)});
    return {layout, engine, buffers.back().data};
  }

  dnnl::memory reordered(const Tensor& source, const dnnl::memory::desc& layout) {
    dnnl::memory from({layout.get_dims(), Type::f32, Tag::ab}, engine, source.data);
    dnnl::memory to = allocate(layout);
    dnnl::reorder(from, to).execute(stream, from, to);
    stream.wait();
    return to;
  }

  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream{engine};
  std::vector<Tensor> buffers;
  dnnl::matmul primitive;
  std::unordered_map<int, dnnl::memory> arguments;
  nibblas::TensorView result;
};

OnednnMatmul::OnednnMatmul(const Tensor& a, const Tensor& b, bool in_float32)
    : state_(std::make_unique<State>()) {
  const auto bf16_bits = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  const bool has_bf16 = !in_float32 && (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) &
                                        bf16_bits) == bf16_bits;
  const Type type = has_bf16 ? Type::bf16 : Type::f32;
  const int64_t m = a.shape[0];
  const int64_t k = a.shape[1];
  const int64_t n = b.shape[1];

  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  const dnnl::matmul::primitive_desc plan(state_->engine, {{m, k}, type, Tag::any},
                                          {{k, n}, type, Tag::any}, {{m, n}, type, Tag::ab},
                                          attributes);
  state_->primitive = dnnl::matmul(plan);
  state_->arguments = {{DNNL_ARG_SRC, state_->reordered(a, plan.src_desc())},
                       {DNNL_ARG_WEIGHTS, state_->reordered(b, plan.weights_desc())},
                       {DNNL_ARG_DST, state_->allocate(plan.dst_desc())},
                       {DNNL_ARG_SCRATCHPAD, state_->allocate(plan.scratchpad_desc())}};
  state_->result = {state_->arguments[DNNL_ARG_DST].get_data_handle(),
                    has_bf16 ? DType::bfloat16 : DType::float32,
                    {m, n}};
}

OnednnMatmul::~OnednnMatmul() = default;

void OnednnMatmul::operator()() const {
  state_->primitive.execute(state_->stream, state_->arguments);
  state_->stream.wait();
}

DType OnednnMatmul::dtype() const { return state_->result.dtype; }
nibblas::TensorView OnednnMatmul::result() const { return state_->result; }
