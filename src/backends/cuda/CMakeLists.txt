taut_sources(run_sources run)
taut_module(cuda_run ${run_sources})
target_include_directories(cuda_run SYSTEM PUBLIC ${TAUT_CUDA_INCLUDES})
# cuDNN's front end is large and not on any hot path.
set_source_files_properties(run/cudnn_plan.cpp PROPERTIES COMPILE_OPTIONS -O1)

file(GLOB kernels CONFIGURE_DEPENDS kernels/*)
add_custom_command(OUTPUT ${TAUT_GENERATED}/kernel_headers.cpp DEPENDS ${kernels}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/kernels
          -DOUTPUT=${TAUT_GENERATED}/kernel_headers.cpp -P ${PROJECT_SOURCE_DIR}/cmake/EmbedHeaders.cmake)
taut_sources(build_sources build)
taut_module(cuda_build ${build_sources} ${TAUT_GENERATED}/kernel_headers.cpp)
target_link_libraries(cuda_build PRIVATE cuda_run taut)
