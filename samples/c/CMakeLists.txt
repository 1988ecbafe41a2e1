cmake_minimum_required(VERSION 3.22)
project(taut_c_sample C)

find_package(taut REQUIRED)
add_executable(classify classify.c)
set_target_properties(classify PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(classify taut::taut)
