# Linear layouts on their own: tegula/layout.h without LLVM or any other dependency. libtegula has them too.
file(GLOB LAYOUT_SOURCES CONFIGURE_DEPENDS src/layout/*.c src/api/layout/*.c)
add_library(tegula_layout_core STATIC ${LAYOUT_SOURCES} src/api/status.c src/support/arena.c src/support/cancel.c
            src/support/context.c src/support/format.c src/support/list.c src/support/map.c src/support/text.c)
target_include_directories(tegula_layout_core PUBLIC src include)
# These files are linted as part of the compiler.
set_target_properties(tegula_layout_core PROPERTIES EXPORT_COMPILE_COMMANDS ${TEGULA_LAYOUT_ONLY})

if(NOT SKBUILD)
  add_library(tegula_layout SHARED $<TARGET_OBJECTS:tegula_layout_core>)
  target_include_directories(tegula_layout PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endif()
