# A client's start is mostly page faults, so the code and text that `berth submit` uses are laid out side by side.
# `./dev start-order` writes the list of those functions. A stale entry does no harm.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cmake/start_order.txt)
file(STRINGS cmake/start_order.txt functions)
list(TRANSFORM functions REPLACE ".+" "*(.text.\\0)" OUTPUT_VARIABLE code)
list(TRANSFORM functions REPLACE ".+" "*(.rodata.\\0 .rodata.\\0.str1.1 .rodata.\\0.str1.8)" OUTPUT_VARIABLE text)
list(JOIN code "\n" code)
list(JOIN text "\n" text)

file(CONFIGURE OUTPUT start_order.ld CONTENT [[
SECTIONS {
    /* OpenSSL would probe the CPU at each start. It does so anyway when it is first used. */
    /DISCARD/ : { *libcrypto.a:*cpuid.o(.init) }
    .text.start : {
        *crt1.o(.text) *crtbegin*.o(.text) *(.text.startup .text.startup.*)
        @code@
        *libboost_json.a:*(.text) *libboost_url.a:*(.text)
    }
} INSERT BEFORE .text;
SECTIONS {
    .rodata.start : {
        @text@
        *(.rodata.cst*) *libstdc++.a:*(.rodata*) *libboost_json.a:*(.rodata*) *libboost_url.a:*(.rodata*)
    }
} INSERT BEFORE .rodata;
]] @ONLY)
target_link_options(berth PRIVATE LINKER:-T,${CMAKE_BINARY_DIR}/start_order.ld)
set_property(TARGET berth APPEND PROPERTY LINK_DEPENDS ${CMAKE_BINARY_DIR}/start_order.ld)
