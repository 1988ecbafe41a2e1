cmake_minimum_required(VERSION 3.22)
project(usual_program CXX)
set(CMAKE_CXX_STANDARD 14)

find_package(taut REQUIRED)
add_executable(usual_program usual_program.cpp)
target_compile_options(usual_program PRIVATE -Wall -Wextra -Wpedantic -Werror)
target_include_directories(usual_program SYSTEM PRIVATE $ENV{CUDA_INCLUDE})
target_link_libraries(usual_program PRIVATE taut::nvinfer $ENV{CUDA_RUNTIME})
