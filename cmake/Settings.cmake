# Compiler settings, and a build tree that is laid out as the installed one is.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
add_compile_options(-Wall -Wextra -fvisibility-inlines-hidden -fno-semantic-interposition
                    -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict)  # false alarms inside std::string
endif()
if(TAUT_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS")
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
else()
  add_link_options(LINKER:--as-needed LINKER:--no-undefined)
endif()

find_program(TAUT_CCACHE ccache)
if(TAUT_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With a base directory, checkouts in different folders share their results. The second setting
  # is what ccache needs for precompiled headers.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_SLOPPINESS=pch_defines,time_macros ${TAUT_CCACHE})
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_INSTALL_RPATH $ORIGIN $ORIGIN/taut $ORIGIN/.. $ORIGIN/../${CMAKE_INSTALL_LIBDIR}
                        $ORIGIN/../${CMAKE_INSTALL_LIBDIR}/taut)
set(TAUT_GENERATED ${PROJECT_BINARY_DIR}/generated)

# Most of a file's compile time goes into headers and the templates that they instantiate. So each
# folder is compiled as one file, and the private names of its files must differ.
option(CMAKE_UNITY_BUILD "Compile each folder as one file" ON)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-Wno-subobject-linkage)  # it takes a source file that is included for a header
endif()

# Precompiles the headers that most files of a target include. The linter compiles without them, so
# a file must still include what it uses.
function(taut_precompile target)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    list(TRANSFORM ARGN REPLACE ".+" "<\\0>")
    target_precompile_headers(${target} PRIVATE ${ARGN})
    target_compile_options(${target} PRIVATE -fpch-preprocess)
  endif()
endfunction()

# For code with no hot loops: it compiles in two thirds of the time.
if(NOT TAUT_SANITIZE)
  set(TAUT_FOR_SIZE $<$<CONFIG:Release>:-Os>)
endif()

# Sets `variable` to the C++ files in some folders and below them, relative to the current one.
function(taut_sources variable)
  list(TRANSFORM ARGN APPEND "/*.cpp")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# Has the files below each of these folders compiled together, where alone they would be small.
function(taut_group_subfolders)
  foreach(folder ${ARGN})
    file(GLOB_RECURSE sources ${folder}/*.cpp)
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Applies those groups to every target of a folder, and of the folders below it.
function(taut_group_sources folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  if(targets)
    set_target_properties(${targets} PROPERTIES UNITY_BUILD_MODE GROUP)
  endif()
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child ${children})
    taut_group_sources(${child})
  endforeach()
endfunction()

# Sets `variable` to a generated source. It defines `function`, which `header` declares, to give each
# file below `folder` as a `type` of its relative path and its text. Any further arguments are
# patterns that pick some of the files.
function(taut_embed variable folder header type function)
  set(output ${TAUT_GENERATED}/${variable}.cpp)
  cmake_path(ABSOLUTE_PATH folder NORMALIZE)
  set(patterns ${ARGN})
  if(NOT patterns)
    set(patterns *)
  endif()
  list(TRANSFORM patterns PREPEND ${folder}/)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${patterns})
  add_custom_command(OUTPUT ${output} DEPENDS ${files} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${folder} "-DFILES=${files}" -DOUTPUT=${output}
            -DHEADER=${header} -DTYPE=${type} -DFUNCTION=${function}
            -P ${PROJECT_SOURCE_DIR}/cmake/EmbedFiles.cmake)
  set(${variable} ${output} PARENT_SCOPE)
endfunction()

# A module that is opened on demand, from the folder "taut" beside the libraries.
function(taut_module name)
  add_library(${name} SHARED ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX ""
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/taut)
  target_link_libraries(${name} PRIVATE taut_internal taut_runtime)
  install(TARGETS ${name} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/taut)
endfunction()
