cmake_minimum_required(VERSION 3.22)
project(taut_classify CXX)

find_package(taut REQUIRED)
find_library(STB stb REQUIRED)  # libstb-dev, which reads and resizes pictures
add_executable(classify classify.cpp)
target_link_libraries(classify taut::taut ${STB})
