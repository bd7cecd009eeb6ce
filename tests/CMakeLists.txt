find_package(GTest REQUIRED)
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE berth_core berth_worker GTest::gtest_main ${RAPIDCHECK_LIBRARY})
# The code under test is optimised; the tests themselves are quicker to compile than to speed up.
target_compile_options(unit_tests PRIVATE -O0)
set_target_properties(unit_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

foreach(driver new old)
    add_library(nvml_${driver} MODULE nvml/stand_in.cpp)
    target_link_libraries(nvml_${driver} PRIVATE berth_settings)
    target_compile_options(nvml_${driver} PRIVATE -O0)
    set_target_properties(nvml_${driver} PROPERTIES
        OUTPUT_NAME nvidia-ml SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/nvml/${driver})
endforeach()
target_compile_definitions(nvml_old PRIVATE OLD_DRIVER)

find_package(benchmark REQUIRED)
add_executable(scheduler_bench ${PROJECT_SOURCE_DIR}/bench/scheduler_bench.cpp)
target_link_libraries(scheduler_bench PRIVATE berth_sched benchmark::benchmark_main)
