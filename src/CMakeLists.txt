add_library(nibblas ${nibblas_linkage}
  ascend/advise.cpp
  ascend/chips.cpp
  ascend/costs.cpp
  ascend/parameters.cpp
  ascend/per_group.cpp
  ascend/permute.cpp
  ascend/pipeline.cpp
  ascend/predict.cpp
  ascend/propose.cpp
  ascend/report.cpp
  ascend/schedule.cpp
  ascend/source_text.cpp
  ascend/traffic.cpp
  ascend/transpose_templates.cpp
  copy/copy.cpp
  core/cgroup.cpp
  core/check.cpp
  core/context.cpp
  core/dims.cpp
  core/dtype.cpp
  core/machine.cpp
  core/memory.cpp
  core/names.cpp
  core/parallel.cpp
  core/tensor.cpp
  core/timing.cpp
  core/views.cpp
  formats/block_tensor.cpp
  formats/block_views.cpp
  formats/code_table.cpp
  formats/matrix.cpp
  formats/slice.cpp
  formats/traced_call.cpp
  io/checkpoint.cpp
  io/checkpoint_writer.cpp
  io/conventions.cpp
  io/file.cpp
  io/join_parts.cpp
  io/json.cpp
  io/model.cpp
  io/model_config.cpp
  io/npy.cpp
  io/npy_header.cpp
  io/reports.cpp
  io/safetensors.cpp
  io/safetensors_header.cpp
  io/stored.cpp
  io/stored_form.cpp
  io/text_file.cpp
  matmul/bounded/direct.cpp
  matmul/bounded/direct_integers.cpp
  matmul/bounded/integers.cpp
  matmul/bounded/method.cpp
  matmul/call.cpp
  matmul/compute.cpp
  matmul/default_tiling.cpp
  matmul/driver.cpp
  matmul/epilogue.cpp
  matmul/exact/accumulate.cpp
  matmul/exact/expand.cpp
  matmul/exact/float64.cpp
  matmul/exact/mxfp4.cpp
  matmul/kernel_table.cpp
  matmul/kernels/portable.cpp
  matmul/matmul.cpp
  matmul/operation.cpp
  matmul/packed.cpp
  matmul/packed_scales.cpp
  matmul/plan.cpp
  matmul/prepack.cpp
  matmul/source.cpp
  matmul/stack.cpp
  matmul/survey.cpp
  matmul/tile_cost.cpp
  matmul/tile_loop.cpp
  matmul/tile_worker.cpp
  matmul/tiling.cpp
  matmul/tuned.cpp
  matmul/tunings/operand_kind.cpp
  matmul/tunings/store.cpp
  matmul/tunings/table.cpp
  matmul/values.cpp
  permute/axes.cpp
  permute/elements.cpp
  permute/exchange.cpp
  permute/explain.cpp
  permute/move.cpp
  permute/permute.cpp
  permute/plan.cpp
  permute/rows.cpp
  permute/shuffle.cpp
  permute/shuffle_table.cpp
  permute/slot_pool.cpp
  permute/tile.cpp
  permute/tiles.cpp
  permute/tiling.cpp
  profile/profile.cpp
  profile/recorder.cpp
  profile/tables.cpp
  quantize/block_scales.cpp
  quantize/cast.cpp
  quantize/decode.cpp
  quantize/encode.cpp
  quantize/encode_short.cpp
  quantize/gguf.cpp
  quantize/global_scales.cpp
  quantize/nz.cpp
  quantize/permute_blocks.cpp
  quantize/quantize.cpp
  quantize/recipe.cpp
  quantize/scales.cpp
  quantize/special_values.cpp
  quantize/staging.cpp
  quantize/tiles.cpp
  quantize/transfer.cpp
  quantize/value_tables.cpp
  recode/compare.cpp
  recode/global_scales.cpp
  recode/measure.cpp
  recode/piece_recoder.cpp
  recode/pieces.cpp
  recode/plan.cpp
  recode/recode.cpp
  recode/values.cpp
  sample/compare.cpp
  sample/draw.cpp
  sample/exactness.cpp
  tune/candidates.cpp
  tune/cases.cpp
  tune/chip.cpp
  tune/cpu.cpp
  tune/search.cpp
  tune/workload.cpp
)
add_library(nibblas::nibblas ALIAS nibblas)

function(nibblas_kernel file)
  target_sources(nibblas PRIVATE matmul/kernels/${file})
  set_source_files_properties(matmul/kernels/${file} PROPERTIES COMPILE_OPTIONS "${ARGN}")
endfunction()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  nibblas_kernel(avx2.cpp -mavx2 -mfma)
  nibblas_kernel(avx_vnni.cpp -mavx2 -mfma -mavxvnni)
  nibblas_kernel(avx512.cpp -mavx512f -mavx512bw -mavx512vnni)
  target_compile_definitions(nibblas PRIVATE
    HWY_COMPILE_ALL_ATTAINABLE "HWY_DISABLED_TARGETS=~(HWY_SSSE3|HWY_AVX2|HWY_AVX3)")
else()
  nibblas_kernel(neon_dot.cpp -march=armv8.2-a+dotprod)
  target_compile_definitions(nibblas PRIVATE HWY_COMPILE_ONLY_STATIC)
endif()

target_include_directories(nibblas
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE .)
target_compile_features(nibblas PUBLIC cxx_std_20)  # the headers must also pass through nvcc
target_compile_options(nibblas PRIVATE -fno-semantic-interposition -fno-trapping-math -fno-math-errno)
target_link_options(nibblas PRIVATE LINKER:-Bsymbolic-functions)
target_link_libraries(nibblas PRIVATE OpenMP::OpenMP_CXX hwy::hwy nlohmann_json::nlohmann_json)
set_property(SOURCE core/machine.cpp PROPERTY COMPILE_DEFINITIONS NIBBLAS_VERSION="${PROJECT_VERSION}")
set_target_properties(nibblas PROPERTIES POSITION_INDEPENDENT_CODE ON
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
