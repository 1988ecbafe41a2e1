include(CMakePackageConfigHelpers)

install(TARGETS taut taut_runtime taut_plugin EXPORT taut)
install(TARGETS taut_command)
install(DIRECTORY include/taut TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
# Debian has these two only as shared libraries. With them the tree runs wherever it is copied.
foreach(library fmt::fmt hwy::hwy)
  get_target_property(kind ${library} TYPE)
  if(kind STREQUAL "SHARED_LIBRARY")
    install(IMPORTED_RUNTIME_ARTIFACTS ${library} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/taut)
  endif()
endforeach()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/taut)
install(EXPORT taut NAMESPACE taut:: FILE taut-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(taut-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/taut-config-version.cmake DESTINATION ${package_folder})
