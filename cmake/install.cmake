include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/nibblas)
install(TARGETS nibblas EXPORT nibblas)
if(NIBBLAS_CUDA)
  install(TARGETS nibblas-cuda EXPORT nibblas)
  install(FILES include/nibblas/cuda.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/nibblas)
endif()
install(DIRECTORY include/nibblas TYPE INCLUDE PATTERN dist EXCLUDE PATTERN cuda.h EXCLUDE)
install(EXPORT nibblas NAMESPACE nibblas:: FILE nibblas-targets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(nibblas-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/nibblas-config.cmake ${PROJECT_BINARY_DIR}/nibblas-config-version.cmake
        DESTINATION ${package_dir})
install(FILES LICENSE TYPE DOC)

if(nibblas_has_mpi)
  install(TARGETS nibblas-dist EXPORT nibblas-dist)
  install(DIRECTORY include/nibblas/dist DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/nibblas)
  install(EXPORT nibblas-dist NAMESPACE nibblas:: FILE nibblas-dist-targets.cmake
          DESTINATION ${package_dir})
endif()

if(NIBBLAS_CLI)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(nibblas-cli PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
  install(TARGETS nibblas-cli)
endif()
