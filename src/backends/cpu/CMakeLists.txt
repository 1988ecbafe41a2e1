taut_sources(run_sources run)
taut_module(cpu_run ${run_sources})
target_link_libraries(cpu_run PRIVATE hwy::hwy OpenMP::OpenMP_CXX)
target_compile_options(cpu_run PRIVATE -O3)
# Accumulators are kept in arrays, which cannot hold the vectors of SVE; and SSSE3 adds nothing over SSE4.
target_compile_definitions(cpu_run PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_SSSE3)")

# A fused multiply-add would round an overlap differently, and so could change which boxes survive.
set_source_files_properties(run/nms.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)

# Highway compiles these once for each instruction set, by including them again.
file(GLOB simd_sources run/simd_*.cpp)
set_source_files_properties(${simd_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

taut_sources(build_sources compile)
taut_module(cpu_build ${build_sources})
target_link_libraries(cpu_build PRIVATE cpu_run taut)

if(TAUT_ONEDNN_FOUND)
  taut_module(cpu_onednn onednn/convolution.cpp)
  target_include_directories(cpu_onednn SYSTEM PRIVATE ${TAUT_ONEDNN_INCLUDE})
  target_link_libraries(cpu_onednn PRIVATE ${TAUT_ONEDNN_LIBRARY} OpenMP::OpenMP_CXX)
endif()

if(MPI_CXX_FOUND)
  taut_module(mpi mpi/group.cpp)
  target_link_libraries(mpi PRIVATE MPI::MPI_CXX)
endif()
