# Everything but glibc is linked statically: it saves about 6 ms at each start of a client.
set(Boost_USE_STATIC_LIBS ON)
set(OPENSSL_USE_STATIC_LIBS ON)
find_package(Boost 1.81 REQUIRED COMPONENTS json url)
find_package(OpenSSL 3 REQUIRED)
find_package(Threads REQUIRED)
find_library(SQLITE_LIBRARY libsqlite3.a REQUIRED)
find_library(CSV_LIBRARY libcsv.a REQUIRED)
find_library(ZSTD_LIBRARY libzstd.a REQUIRED)
find_library(SQLITECPP_LIBRARY libSQLiteCpp.a REQUIRED)

find_program(CCACHE ccache)
if(CCACHE)
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${CMAKE_SOURCE_DIR} CCACHE_NOHASHDIR=1
        CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()
