include(GNUInstallDirs)

# The binary writes these from its own table of commands.
set(generated ${CMAKE_BINARY_DIR}/generated-files)
file(MAKE_DIRECTORY ${generated})
add_custom_command(TARGET berth POST_BUILD WORKING_DIRECTORY ${generated}
    COMMAND berth print-manual > berth.1
    COMMAND berth print-user-unit > berth.service
    COMMAND berth completion bash > berth.bash
    COMMAND berth completion zsh > _berth
    COMMAND berth completion fish > berth.fish)

install(TARGETS berth COMPONENT native)
install(FILES ${generated}/berth.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT data)
install(FILES ${generated}/berth.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
    RENAME berth COMPONENT data)
install(FILES ${generated}/berth.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d COMPONENT data)
install(FILES ${generated}/berth.service DESTINATION lib/systemd/user COMPONENT data)
install(FILES packaging/systemd/berth.service packaging/systemd/berth-worker.service packaging/systemd/berth.slice
    DESTINATION lib/systemd/system COMPONENT data)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright COMPONENT data)
install(FILES ${generated}/_berth DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions COMPONENT zsh)
install(FILES ${generated}/_berth DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions
    COMPONENT debian_zsh EXCLUDE_FROM_ALL)

# The packages' binary: the same objects, linked against the glibc 2.28 and the GCC runtime that packaging/build
# fetches. Whatever that glibc lacks is an undefined symbol here, not a surprise on a cluster.
set(sysroot ${CMAKE_BINARY_DIR}/portable/sysroot)
get_target_property(berth_sources berth SOURCES)
get_target_property(berth_libraries berth LINK_LIBRARIES)
get_target_property(berth_link_options berth LINK_OPTIONS)
add_executable(berth_portable EXCLUDE_FROM_ALL ${berth_sources} packaging/old_glibc.cpp)
target_link_libraries(berth_portable PRIVATE ${berth_libraries} -pthread -lrt -lutil)
target_link_options(berth_portable PRIVATE ${berth_link_options} -s --sysroot=${sysroot} -B${sysroot}/usr/lib64
    -L${CMAKE_BINARY_DIR}/portable/runtime -L${sysroot}/usr/lib64 LINKER:--as-needed,-rpath-link,${sysroot}/lib64)
install(PROGRAMS $<TARGET_FILE:berth_portable> TYPE BIN RENAME berth COMPONENT portable EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/packaging/contents.cmake)
set(CPACK_BERTH_BUILD ${CMAKE_BINARY_DIR})
set(CPACK_PACKAGE_DIRECTORY ${CMAKE_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME berth-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The berth project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "GPU job scheduler")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "berth queues commands on GPUs, packs them onto cards, and says why a job waits.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28)")
include(CPack)
