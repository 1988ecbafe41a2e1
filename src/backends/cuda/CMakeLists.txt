taut_sources(run_sources run)
taut_module(cuda_run ${run_sources})
target_include_directories(cuda_run SYSTEM PUBLIC ${TAUT_CUDA_INCLUDES})
# cuDNN's front end is large and not on any hot path.
set_source_files_properties(run/cudnn_plan.cpp PROPERTIES COMPILE_OPTIONS -O1)

# NVRTC reads the device code, and the configurations that it shares with the host, from memory.
taut_embed(kernel_headers ${PROJECT_SOURCE_DIR}/src backends/cuda/compile/compiler.h
           taut::cuda::KernelHeader taut::cuda::kernel_headers
           backends/cuda/*.cuh backends/cuda/*config.h)
taut_sources(build_sources compile families)
list(FILTER build_sources EXCLUDE REGEX "_test\\.cpp$")  # those are part of taut_device_tests
taut_module(cuda_build ${build_sources} ${kernel_headers})
target_link_libraries(cuda_build PRIVATE cuda_run taut)
target_compile_options(cuda_build PRIVATE ${TAUT_FOR_SIZE})
taut_precompile(cuda_build backends/cuda/families/family.h backends/cuda/compile/kernel_source.h
                backends/cuda/compile/estimate.h)
