include(CMakePackageConfigHelpers)

# The library is shared and its dependencies are private, so the package needs nothing else.
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/nibblas)
install(TARGETS nibblas EXPORT nibblas)
install(DIRECTORY include/nibblas TYPE INCLUDE)
install(EXPORT nibblas NAMESPACE nibblas:: FILE nibblas-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(nibblas-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/nibblas-config-version.cmake DESTINATION ${package_dir})
install(FILES LICENSE TYPE DOC)

if(NIBBLAS_CLI)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(nibblas-cli PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
  install(TARGETS nibblas-cli)
endif()
