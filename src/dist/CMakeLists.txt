add_library(nibblas-dist ${nibblas_linkage}
  add.cpp
  agreement.cpp
  arguments.cpp
  bands.cpp
  collect.cpp
  combine.cpp
  communicator.cpp
  cores.cpp
  dispatch.cpp
  failure.cpp
  gather.cpp
  job.cpp
  message_transport.cpp
  patience.cpp
  producer.cpp
  product.cpp
  reduce.cpp
  rms_norm.cpp
  rounds.cpp
  route.cpp
  rows.cpp
  segment.cpp
  shard.cpp
  shared_transport.cpp
  stream_rows.cpp
  whole_call.cpp
  window.cpp
)
add_library(nibblas::dist ALIAS nibblas-dist)

# It is compiled as the main library is, Highway's targets included.
target_compile_definitions(nibblas-dist PRIVATE $<TARGET_PROPERTY:nibblas,COMPILE_DEFINITIONS>
                                        PUBLIC OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_compile_options(nibblas-dist PRIVATE -fno-semantic-interposition -fno-trapping-math -fno-math-errno)
target_include_directories(nibblas-dist PRIVATE ..)
target_link_options(nibblas-dist PRIVATE LINKER:-Bsymbolic-functions)
target_link_libraries(nibblas-dist PUBLIC nibblas MPI::MPI_CXX PRIVATE hwy::hwy)
set_target_properties(nibblas-dist PROPERTIES POSITION_INDEPENDENT_CODE ON EXPORT_NAME dist
  INSTALL_RPATH "$ORIGIN"
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
