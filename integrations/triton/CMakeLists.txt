# Triton looks for BACKENDS/taut/libtriton_taut.so, so the library folder can serve as BACKENDS.
taut_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
taut_module(libtriton_taut ${sources})
target_link_libraries(libtriton_taut PRIVATE taut nlohmann_json::nlohmann_json)
# The server defines Triton's functions. It closes the library while Taut's logger points into it.
target_link_options(libtriton_taut PRIVATE LINKER:-z,undefs LINKER:-z,nodelete)
