# A client's start is mostly page faults, so the code and text that `berth submit` uses are laid out side by side.
# `./dev start-order` writes the list of those functions. A stale entry does no harm.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cmake/start_order.txt)
file(STRINGS cmake/start_order.txt functions)
list(TRANSFORM functions REPLACE ".+" "*(.text.\\0)" OUTPUT_VARIABLE code)
list(TRANSFORM functions REPLACE ".+" "*(.rodata.\\0 .rodata.\\0.str1.1 .rodata.\\0.str1.8)" OUTPUT_VARIABLE text)
# A short string lies with whichever function of its file first used it, so a client's layers give all of theirs.
foreach(layer base model os config net api cli)
    list(APPEND text "*libberth_${layer}.a:*(.rodata .rodata*.str1.1)")
endforeach()
list(JOIN code "\n" code)
list(JOIN text "\n" text)

file(CONFIGURE OUTPUT start_order.ld CONTENT [[
SECTIONS {
    /* OpenSSL would probe the CPU at each start. It does so anyway when it is first used. */
    /DISCARD/ : { *libcrypto.a:*cpuid.o(.init) }
    .text.start : {
        *crt1.o(.text) *crtbegin*.o(.text) *no_standard_streams.cpp.o(.text.*) *(.text.startup .text.startup.*)
        @code@
        *libboost_json.a:*(.text)
    }
} INSERT BEFORE .text;
SECTIONS {
    /* The kernel maps a file in aligned pieces of 64K. */
    .rodata.start : ALIGN(64K) {
        @text@
        *(.rodata.cst* .rodata.*__digits .rodata.*preferred_separator* .rodata._ZZN5boost5beast*)
    }
} INSERT BEFORE .rodata;
SECTIONS {
    /* With these tables out of the way, the data that a start reads and writes share their pages. */
    .data.rel.ro.cold : { *libcrypto.a:*(.data.rel.ro*) *libssl.a:*(.data.rel.ro*) *libsqlite3.a:*(.data.rel.ro*) }
} INSERT BEFORE .init_array;
SECTIONS {
    .bss.start : { *(.bss._ZGV* .bss._ZZN5boost4asio*) *libstdc++.a:eh_alloc.o(.bss*) }
} INSERT BEFORE .bss;
]] @ONLY)
target_link_options(berth PRIVATE LINKER:-T,${CMAKE_BINARY_DIR}/start_order.ld)
set_property(TARGET berth APPEND PROPERTY LINK_DEPENDS ${CMAKE_BINARY_DIR}/start_order.ld)
