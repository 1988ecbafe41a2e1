set(CMAKE_UNITY_BUILD OFF)  # each file has its own helpers and fixtures

find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

taut_sources(support_sources support)
add_library(taut_test_support OBJECT ${support_sources})
target_include_directories(taut_test_support PUBLIC .)
target_link_libraries(taut_test_support PUBLIC taut taut_internal GTest::gtest_main GTest::gmock)

# What needs no device.
taut_sources(host_sources host)
add_executable(taut_host_tests ${host_sources})
target_link_libraries(taut_host_tests PRIVATE taut_test_support rapidcheck)
target_compile_options(taut_host_tests PRIVATE ${TAUT_FOR_SIZE})
taut_precompile(taut_host_tests support/support.h builder/candidates.h)
add_test(NAME host COMMAND taut_host_tests)

# What runs on the CPU, and on a GPU too where there is one.
taut_sources(device_sources device)
if(NOT TAUT_CUDA_FOUND)
  list(FILTER device_sources EXCLUDE REGEX "/cuda_[a-z_]*\\.cpp$")
endif()
file(GLOB family_cases CONFIGURE_DEPENDS ../src/backends/cuda/families/*/*_test.cpp)
add_executable(taut_device_tests ${device_sources} ${family_cases})
set_source_files_properties(device/families_test.cpp PROPERTIES
                            COMPILE_DEFINITIONS TAUT_HAS_CUDA=$<TARGET_EXISTS:cuda_run>)
target_link_libraries(taut_device_tests PRIVATE taut_test_support $<TARGET_NAME_IF_EXISTS:cuda_run>)
target_compile_options(taut_device_tests PRIVATE ${TAUT_FOR_SIZE})
taut_precompile(taut_device_tests support/support.h builder/candidates.h)
add_test(NAME device COMMAND taut_device_tests)

install(TARGETS taut_device_tests COMPONENT tests EXCLUDE_FROM_ALL)

# So that the linter reads them. The Python tests build them as a user would.
add_library(taut_samples OBJECT ../samples/plugin/plugin.cpp ../samples/digits/digits.cpp)
target_link_libraries(taut_samples PRIVATE taut_plugin)
find_path(TAUT_STB_INCLUDE stb/stb_image.h)
if(TAUT_STB_INCLUDE)
  target_sources(taut_samples PRIVATE ../samples/classify/classify.cpp)
endif()

add_subdirectory(fuzz)
