# What Taut's own code compiles with, and its users do not.
add_library(taut_internal INTERFACE)
target_include_directories(taut_internal INTERFACE . ${TAUT_GENERATED})
target_link_libraries(taut_internal INTERFACE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

add_custom_command(OUTPUT ${TAUT_GENERATED}/plan/header_generated.h DEPENDS plan/header.fbs
  COMMAND ${TAUT_FLATC} --cpp -o ${TAUT_GENERATED}/plan ${CMAKE_CURRENT_SOURCE_DIR}/plan/header.fbs)

# What a plugin library compiles with: only headers.
add_library(taut_plugin INTERFACE)
target_include_directories(taut_plugin INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(taut_plugin INTERFACE cxx_std_20)
set_target_properties(taut_plugin PROPERTIES EXPORT_NAME plugin)

# The runtime needs types and scalar functions, but no graph.
set(runtime_extras ir/collective.cpp ir/function.cpp ir/type.cpp api/communicator.cpp api/context.cpp
                   api/engine.cpp api/plan.cpp)
list(TRANSFORM runtime_extras PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
taut_sources(runtime_sources base shape loop plan runtime api/c)
list(FILTER runtime_sources EXCLUDE REGEX /src/api/c/builder/)
add_library(taut_runtime SHARED ${runtime_sources} ${runtime_extras}
            ${TAUT_GENERATED}/plan/header_generated.h)
target_include_directories(taut_runtime PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(taut_runtime SYSTEM PRIVATE ${TAUT_FLATBUFFERS_INCLUDE} ${TAUT_XXHASH_INCLUDE})
target_compile_features(taut_runtime PUBLIC cxx_std_20)
target_link_libraries(taut_runtime PRIVATE taut_internal)
set_target_properties(taut_runtime PROPERTIES EXPORT_NAME runtime)
taut_precompile(taut_runtime base/tensor.h shape/guard.h plan/program.h cmath mutex)

# The builder's loops over tensors, and TensorRT's interface, which each call goes through.
taut_sources(hot_sources reference calibration passes/precision passes/quantization tensorrt)
add_library(taut_hot OBJECT ${hot_sources})
set_target_properties(taut_hot PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(taut_hot PRIVATE ${PROJECT_SOURCE_DIR}/include/taut_nvinfer)
target_link_libraries(taut_hot PRIVATE taut_runtime taut_internal nlohmann_json::nlohmann_json)
taut_precompile(taut_hot base/tensor.h passes/passes.h cmath)

taut_sources(builder_sources ir onnx mindspore passes codegen builder api generation)
list(REMOVE_ITEM builder_sources ${runtime_sources} ${runtime_extras} ${hot_sources})
add_library(taut SHARED $<TARGET_OBJECTS:taut_hot> ${builder_sources})
target_include_directories(taut SYSTEM PRIVATE ${TAUT_PROTOZERO_INCLUDE})
target_include_directories(taut PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include/taut_nvinfer>)
target_link_libraries(taut PUBLIC taut_runtime PRIVATE taut_internal nlohmann_json::nlohmann_json)
target_compile_options(taut PRIVATE ${TAUT_FOR_SIZE})
taut_precompile(taut base/tensor.h passes/passes.h cmath set unordered_set)

taut_group_subfolders(api builder ir mindspore onnx/operators passes)

if(TAUT_SANITIZE)
  foreach(target taut_runtime taut_hot taut)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
endif()
if(NOT SKBUILD)  # a wheel cannot hold the links that versioned names need
  set_target_properties(taut taut_runtime PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
endif()
set_source_files_properties(api/engine.cpp PROPERTIES COMPILE_DEFINITIONS TAUT_VERSION="${PROJECT_VERSION}")
# Every weight passes through the loops in these, which -O2 does not vectorise.
set_source_files_properties(base/element.cpp calibration/insert.cpp calibration/observe.cpp
  passes/precision/bounds.cpp passes/quantization/quantized.cpp passes/precision/ranges.cpp PROPERTIES COMPILE_OPTIONS -O3)
