# cmake -S . -B build -DCMAKE_PREFIX_PATH=/opt/taut && cmake --build build
cmake_minimum_required(VERSION 3.22)
project(sample_plugin CXX)
find_package(taut 0.1 REQUIRED)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_ARCHITECTURES 80 90)
  enable_language(CUDA)
endif()

add_library(sample_plugin MODULE plugin.cpp)
target_link_libraries(sample_plugin PRIVATE taut::plugin)
if(CMAKE_CUDA_COMPILER)
  target_sources(sample_plugin PRIVATE blend.cu)
  target_compile_definitions(sample_plugin PRIVATE WITH_CUDA)
endif()
