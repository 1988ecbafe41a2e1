# In a wheel the package holds the whole installed tree. In the build tree it is python/taut.
taut_sources(sources native)
nanobind_add_module(_native BACKEND_MODULE nanobind_backend STABLE_ABI_VERSION 3.11 NOMINSIZE
                    PROTECT_STACK NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_native PRIVATE taut taut_internal nlohmann_json::nlohmann_json)
# The interpreter brings its own symbols.
get_target_property(link_options _native LINK_OPTIONS)
list(REMOVE_ITEM link_options LINKER:--no-undefined)
set(package ${CMAKE_CURRENT_BINARY_DIR}/taut)
set_target_properties(_native PROPERTIES LINK_OPTIONS "${link_options}"
                      LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/lib;$ORIGIN/lib/taut")

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/taut taut/*.py
     taut/py.typed taut/*.egg-info)
file(GLOB old_links ${package}/*.py ${package}/*/*.py ${package}/*/*/*.py)
file(REMOVE ${old_links} ${package}/py.typed)
foreach(name ${files})
  cmake_path(GET name PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/taut/${name} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ../../bin ${package}/bin SYMBOLIC)
file(CREATE_LINK ../../lib ${package}/lib SYMBOLIC)

nanobind_add_stub(_native_stub MODULE _native OUTPUT ${package}/_native.pyi PYTHON_PATH ${package}
                  DEPENDS _native)

if(SKBUILD)
  install(TARGETS _native LIBRARY DESTINATION .)
  install(FILES ${package}/_native.pyi DESTINATION .)
endif()
