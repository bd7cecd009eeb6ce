# CPack reads this once for each kind of package. Debian's zsh looks in a directory of its own.
set(components portable data zsh)
if(CPACK_GENERATOR STREQUAL DEB)
    set(components portable data debian_zsh)
endif()
set(CPACK_INSTALL_CMAKE_PROJECTS)
foreach(component IN LISTS components)
    list(APPEND CPACK_INSTALL_CMAKE_PROJECTS ${CPACK_BERTH_BUILD} berth ${component} /)
endforeach()
