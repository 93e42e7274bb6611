# What a wheel holds beside the Python modules. The module and the command share tegula/lib/libtegula.so.
set(notices ${SKBUILD_METADATA_DIR}/licenses/third-party)
install(TARGETS tegula DESTINATION tegula/lib)
install(TARGETS tegula_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
install(CODE "include([[${PROJECT_SOURCE_DIR}/cmake/third_party.cmake]])
              install_notices([[${notices}]] ${LINKED_ARCHIVES})
              install_loaded_libraries([[$<TARGET_FILE:tegula_cli>]] \"\${CMAKE_INSTALL_PREFIX}/tegula/lib\" [[${notices}]])")

# The command is the program itself, since a script would start Python first. From bin/ it looks in each place where
# an installer may have put the package. Only the older kind of search path also serves the libraries that it loads.
get_directory_property(standard_library DIRECTORY python DEFINITION Python_STDLIB)
cmake_path(GET standard_library FILENAME python)
set(places lib/${python}/site-packages lib64/${python}/site-packages lib/${python}/dist-packages .)
list(TRANSFORM places REPLACE "^.+$" "$ORIGIN/../\\0/tegula/lib")
set_target_properties(tegula_cli PROPERTIES INSTALL_RPATH "${places}")
target_link_options(tegula_cli PRIVATE LINKER:--disable-new-dtags)
set_target_properties(tegula PROPERTIES INSTALL_RPATH "$ORIGIN")
set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
