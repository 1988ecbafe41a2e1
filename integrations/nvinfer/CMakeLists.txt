# TensorRT's C++ interface. Its headers have a folder of their own, so that only a program that links
# this target finds them, and a real TensorRT is never hidden.
taut_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
add_library(taut_nvinfer SHARED ${sources})
target_include_directories(taut_nvinfer PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include/taut_nvinfer>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/taut_nvinfer>)
target_link_libraries(taut_nvinfer PRIVATE taut taut_internal nlohmann_json::nlohmann_json)
set_target_properties(taut_nvinfer PROPERTIES EXPORT_NAME nvinfer)
if(NOT SKBUILD)
  set_target_properties(taut_nvinfer PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
endif()
