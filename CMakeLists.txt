cmake_minimum_required(VERSION 3.25)
project(berth VERSION 1.0.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

option(BERTH_TESTS "Build the tests and benchmarks" ON)
option(BERTH_PRECOMPILE "Precompile the common headers" ON)
option(BERTH_WERROR "Treat warnings as errors" OFF)

include(cmake/dependencies.cmake)
include(cmake/layer.cmake)

# Each folder of src/ names the layers that it may include. tests/e2e/test_layers.py holds the code to this list.
berth_layer(base LIBRARIES Boost::json)
berth_layer(model USES base)
berth_layer(sched USES base model)
berth_layer(os USES base)
berth_layer(config USES base model os)
berth_layer(gpu USES base model os config LIBRARIES ${CMAKE_DL_LIBS})
berth_layer(net USES base os LIBRARIES Boost::url OpenSSL::SSL)
berth_layer(api USES base model os)
berth_layer(store USES base model os LIBRARIES ${SQLITECPP_LIBRARY} ${SQLITE_LIBRARY} ${CMAKE_DL_LIBS})
berth_layer(keeper USES base model os api)
berth_layer(worker USES base model os config gpu net api keeper)
berth_layer(pool USES base model os)
berth_layer(core USES base model os config sched api store pool)
berth_layer(server USES base model os config sched gpu net api store worker pool core)
berth_layer(sim USES base model sched)
berth_layer(cli USES base model os config sched gpu net api keeper worker pool server sim)

add_executable(berth src/main.cpp)
target_link_libraries(berth PRIVATE berth_cli)
# Not position-independent: relocating OpenSSL's tables would double the time that every client takes to start.
target_link_options(berth PRIVATE -no-pie -static-libstdc++ -static-libgcc LINKER:--gc-sections,-z,relro,-z,now)

include(cmake/web.cmake)
include(cmake/install.cmake)

if(BERTH_TESTS)
    add_subdirectory(tests)
endif()
