find_package(GTest REQUIRED)
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE berth_server_core berth_worker GTest::gtest_main ${RAPIDCHECK_LIBRARY})
target_compile_definitions(unit_tests PRIVATE STORED_FORMATS="${CMAKE_CURRENT_SOURCE_DIR}/e2e/formats")
# The code under test is optimised; the tests themselves are quicker to compile than to speed up.
target_compile_options(unit_tests PRIVATE -O0)
set_target_properties(unit_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

add_executable(fault_simulation faults/faults_test.cpp faults/bad_places_test.cpp faults/fake_disks.cpp faults/world.cpp)
target_link_libraries(fault_simulation PRIVATE berth_server_core berth_worker GTest::gtest_main)
target_compile_options(fault_simulation PRIVATE -Og)
target_include_directories(fault_simulation PRIVATE unit)
set_target_properties(fault_simulation PROPERTIES UNITY_BUILD ON)

# It links only with Clang, in the asan preset.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzz/targets.cpp fuzz/batch_script.cpp fuzz/transfers.cpp fuzz/unpacker.cpp
    fuzz/worker_messages.cpp)
target_link_libraries(fuzzer PRIVATE berth_server_views berth_worker_gpu berth_net berth_sched_sim berth_snapshot berth_client_cli
    -fsanitize=fuzzer)

add_library(failing_disk MODULE faults/failing_disk.cpp)
target_link_libraries(failing_disk PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(failing_disk PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})

foreach(driver new old)
    add_library(nvml_${driver} MODULE nvml/stand_in.cpp)
    target_link_libraries(nvml_${driver} PRIVATE berth_settings)
    # Like the real drivers, one function fills entries of either of two types, which UBSan would take for a wrong call.
    target_compile_options(nvml_${driver} PRIVATE -O0 $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
    set_target_properties(nvml_${driver} PROPERTIES
        OUTPUT_NAME nvidia-ml SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/nvml/${driver})
endforeach()
target_compile_definitions(nvml_old PRIVATE OLD_DRIVER)

foreach(library cuda EGL)
    string(TOLOWER ${library}_stand_in name)
    add_library(${name} MODULE nvml/${name}.cpp)
    target_link_libraries(${name} PRIVATE berth_settings)
    target_compile_options(${name} PRIVATE -O0 $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
    set_target_properties(${name} PROPERTIES
        OUTPUT_NAME ${library} SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/nvml/new)
endforeach()

find_package(benchmark REQUIRED)
add_executable(scheduler_bench ${PROJECT_SOURCE_DIR}/bench/scheduler_bench.cpp)
target_link_libraries(scheduler_bench PRIVATE berth_sched benchmark::benchmark_main)
