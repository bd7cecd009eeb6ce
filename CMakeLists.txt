cmake_minimum_required(VERSION 3.25)
project(berth VERSION 1.2.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

option(BERTH_TESTS "Build the tests and benchmarks" ON)
option(BERTH_PRECOMPILE "Precompile the common headers" ON)
option(BERTH_WERROR "Treat warnings as errors" OFF)

include(cmake/dependencies.cmake)
include(cmake/hardening.cmake)
include(cmake/layer.cmake)

# Each layer is a folder of src/, with its ROOMS. It names the layers that it may include.
# tests/e2e/releases/test_layers.py holds the code to this list.
berth_layer(base LIBRARIES Boost::json OpenSSL::Crypto ${CSV_LIBRARY})
berth_layer(model USES base)
berth_layer(sched USES base model)
berth_layer(os USES base)
berth_layer(transfer USES base os)
berth_layer(snapshot USES base model os transfer LIBRARIES ${ZSTD_LIBRARY})
berth_layer(config USES base model os)
berth_layer(worker/gpu USES base model os config LIBRARIES ${CMAKE_DL_LIBS})
berth_layer(net USES base os LIBRARIES Boost::url OpenSSL::SSL)
berth_layer(api USES base model os transfer)
berth_layer(server/store USES base model os snapshot LIBRARIES ${SQLITECPP_LIBRARY} ${SQLITE_LIBRARY} ${CMAKE_DL_LIBS})
berth_layer(worker/keeper ROOMS runtime container
    USES base model os transfer snapshot api)
berth_layer(pool ROOMS kubernetes
    USES base model os api)
berth_layer(worker ROOMS files
    USES base model os transfer snapshot config worker/gpu net api worker/keeper pool)

berth_layer(server/core/common USES base config sched api server/store pool)
berth_layer(server/core/jobs ROOMS table submit waiting running verbs files
    USES base model os sched transfer snapshot api server/store server/core/common)
berth_layer(server/core/fleet USES base model sched api server/store server/core/jobs)
berth_layer(server/core/pools USES base sched pool server/core/fleet)
berth_layer(server/core USES base api server/core/jobs server/core/pools)
berth_layer(server/views USES base model sched api server/core/jobs server/core)
berth_layer(server ROOMS routes links files
    USES base os transfer snapshot config net api server/store pool worker
    server/core/common server/core/jobs server/core server/views)
berth_layer(sched/sim USES base model sched)

berth_layer(client/terminal USES base model os)
berth_layer(client USES base model os transfer snapshot config net api client/terminal)
berth_layer(client/flags USES base model os net api client/terminal client)
berth_layer(client/render USES base model api client/terminal client)
berth_layer(client/cli/help USES base client/flags)
berth_layer(client/cli/doctor USES base model os config worker/gpu worker/keeper pool worker client/terminal client client/flags)
berth_layer(client/top USES base os api client/terminal client client/render)
berth_layer(client/mcp USES base os client client/flags client/render)
berth_layer(client/dashboard USES base os net api client/terminal client client/render)
berth_layer(client/slurm/syntax USES base os client/flags)
berth_layer(client/slurm/job USES base model os transfer snapshot net api client/terminal client client/slurm/syntax)
berth_layer(client/slurm USES base model os snapshot config net api client/terminal client client/flags
    client/slurm/syntax client/slurm/job)
berth_layer(client/cli/commands USES base model os transfer snapshot config sched worker/gpu worker/keeper worker server sched/sim
    client/terminal client
    client/flags client/render client/cli/help client/cli/doctor client/top client/mcp client/dashboard client/slurm)
berth_layer(client/cli USES base os client/terminal client/cli/help client/slurm client/cli/commands)

add_executable(berth src/main.cpp)
target_link_libraries(berth PRIVATE berth_client_cli)
target_link_options(berth PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections,--as-needed)

include(cmake/python_redirect.cmake)
include(cmake/web.cmake)
include(cmake/install.cmake)

if(BERTH_TESTS)
    add_subdirectory(tests)
endif()
