# It uses only Taut's public API.
taut_sources(sources .)
add_library(taut_onnxruntime MODULE ${sources})
target_include_directories(taut_onnxruntime SYSTEM PRIVATE ${TAUT_ONNXRUNTIME_INCLUDE}
                           ${TAUT_PROTOZERO_INCLUDE})
target_compile_definitions(taut_onnxruntime PRIVATE TAUT_VERSION="${PROJECT_VERSION}")
target_link_libraries(taut_onnxruntime PRIVATE taut)
# ONNX Runtime closes it at exit, while Taut's threads may still be there.
target_link_options(taut_onnxruntime PRIVATE LINKER:-z,nodelete)
install(TARGETS taut_onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
