find_library(ZIP_LIBRARY zip REQUIRED)

file(GLOB_RECURSE CLI_SOURCES CONFIGURE_DEPENDS *.c)
add_executable(tegula_cli ${CLI_SOURCES} ../support/stage.c)
target_compile_definitions(tegula_cli PRIVATE TEGULA_VERSION="${PROJECT_VERSION}")
target_link_libraries(tegula_cli PRIVATE ${PUBLIC_LIBRARY} ${JANSSON_LIBRARY} ${ZIP_LIBRARY})
set_target_properties(tegula_cli PROPERTIES OUTPUT_NAME tegula RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
