add_library(nibblas-aclnn SHARED
  argument.cpp
  boundary.cpp
  conversions.cpp
  dense_matmul.cpp
  descriptors.cpp
  dynamic_mx_quant.cpp
  grouped_matmul.cpp
  mx_matmul.cpp
  mx_operand.cpp
  per_group.cpp
  runtime.cpp
)
add_library(nibblas::aclnn ALIAS nibblas-aclnn)

# The headers have CANN's paths, so they go where only those who ask for them will look.
set(header_dir ${CMAKE_INSTALL_INCLUDEDIR}/nibblas/aclnn)
target_include_directories(nibblas-aclnn
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${header_dir}>)
target_link_libraries(nibblas-aclnn PRIVATE nibblas::nibblas)
set_target_properties(nibblas-aclnn PROPERTIES EXPORT_NAME aclnn CXX_VISIBILITY_PRESET hidden
  INSTALL_RPATH $ORIGIN
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

if(NIBBLAS_INSTALL)
  install(TARGETS nibblas-aclnn EXPORT nibblas)
  install(DIRECTORY include/ DESTINATION ${header_dir})
  file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(nibblas-aclnn.pc.in nibblas-aclnn.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/nibblas-aclnn.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
