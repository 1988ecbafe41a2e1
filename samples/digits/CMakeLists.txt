cmake_minimum_required(VERSION 3.22)
project(taut_digits CXX)

find_package(taut REQUIRED)
add_executable(digits digits.cpp)
target_link_libraries(digits taut::taut)
