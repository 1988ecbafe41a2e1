taut_embed(page_files page/files tools/page/page.h taut::tools::PageFile taut::tools::page_files)
taut_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
taut_group_subfolders(.)
add_executable(taut_command ${sources} ${page_files})
set_target_properties(taut_command PROPERTIES OUTPUT_NAME taut)
target_include_directories(taut_command SYSTEM PRIVATE ${TAUT_CLI11_INCLUDE} ${TAUT_ZIP_INCLUDE})
target_link_libraries(taut_command PRIVATE taut taut_internal nlohmann_json::nlohmann_json
                      ${TAUT_ZIP})
target_compile_options(taut_command PRIVATE ${TAUT_FOR_SIZE})
