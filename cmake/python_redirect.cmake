# Embeds the module that makes Python import a job's frozen code.
set(redirect_file ${PROJECT_SOURCE_DIR}/src/snapshot/sitecustomize.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${redirect_file})
file(READ ${redirect_file} redirect_text)
file(CONFIGURE OUTPUT python_redirect.cpp @ONLY CONTENT [[
#include "snapshot/python_redirect.h"
const std::string_view berth::snapshot::python_redirect = R"python(@redirect_text@)python";
]])
target_sources(berth_snapshot PRIVATE ${CMAKE_BINARY_DIR}/python_redirect.cpp)
