taut_sources(sources .)
add_executable(taut_command ${sources})
set_target_properties(taut_command PROPERTIES OUTPUT_NAME taut)
target_include_directories(taut_command SYSTEM PRIVATE ${TAUT_CLI11_INCLUDE} ${TAUT_MINIZIP_INCLUDE})
target_link_libraries(taut_command PRIVATE taut taut_internal nlohmann_json::nlohmann_json
                      ${TAUT_MINIZIP} ${TAUT_ZLIB})
