cmake_minimum_required(VERSION 3.21)
project(tegula VERSION 0.1.0 LANGUAGES C DESCRIPTION "A tensor compiler for ONNX, StableHLO and TOSA")

option(TEGULA_ASSERTS "Keep assertions, and verify the IR after every pass, in an optimised build" OFF)
option(TEGULA_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TEGULA_FUZZ "With clang: build the targets in tests/fuzz for libFuzzer" OFF)
option(TEGULA_WERROR "Treat warnings as errors" OFF)
option(TEGULA_STATIC_LLVM "Link LLVM statically, which is slower to link, but starts sooner and in less memory" OFF)
option(TEGULA_LAYOUT_ONLY "Build only the linear layout library, which needs nothing but the C library" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_C_FLAGS MATCHES "(^| )-O")
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Contraction is off so that the reference interpreter and constant folding round as written, on every machine.
add_compile_options(-Wall -Wextra -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE)
# The code cache tells builds apart by this.
add_link_options(LINKER:--build-id)
if(TEGULA_WERROR)
  add_compile_options(-Werror)
endif()
if(TEGULA_ASSERTS)
  add_compile_options(-UNDEBUG)
endif()
if(TEGULA_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -g)
  add_link_options(-fsanitize=address,undefined)
  # Otherwise all globals are registered at once, and again by the static library, whose flag for that is its own.
  add_compile_options($<$<C_COMPILER_ID:Clang>:-fno-sanitize-address-globals-dead-stripping>)
endif()

if(TEGULA_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

include(GNUInstallDirs)
include(cmake/layout.cmake)
if(TEGULA_LAYOUT_ONLY)
  add_subdirectory(python)
  if(NOT SKBUILD)
    include(cmake/install.cmake)
  endif()
  return()
endif()

include(cmake/llvm.cmake)
find_package(Threads REQUIRED)
find_library(NANOPB_LIBRARY protobuf-nanopb REQUIRED)
find_library(JANSSON_LIBRARY jansson REQUIRED)

# The compiler. Unit tests see its insides; everything else gets only the public header, through libtegula.
file(GLOB_RECURSE CORE_SOURCES CONFIGURE_DEPENDS src/*.c)
list(FILTER CORE_SOURCES EXCLUDE REGEX "/src/(cli|cli/layout|runtime/standalone)/[^/]*$")
include(cmake/standalone.cmake)
add_library(tegula_core STATIC ${CORE_SOURCES})
target_include_directories(tegula_core PUBLIC src include)
# Whole models run through the PTX emulator in every kind of build, and its loops over lanes have to be vectorised.
file(GLOB EMULATOR_SOURCES CONFIGURE_DEPENDS src/runtime/emulator/*.c)
set_source_files_properties(${EMULATOR_SOURCES} PROPERTIES COMPILE_OPTIONS "-O2;-ftree-vectorize;-fno-math-errno;-fno-trapping-math")
set(CORE_DEPENDENCIES llvm ${NANOPB_LIBRARY} ${JANSSON_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS} m)
target_link_libraries(tegula_core PUBLIC ${CORE_DEPENDENCIES})

# One object in which only tegula_* is global, so that no internal name can clash with one of its user's.
add_custom_command(OUTPUT tegula.o DEPENDS tegula_core VERBATIM
                   COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:tegula_core> -o tegula.o
                   COMMAND ${CMAKE_OBJCOPY} --localize-hidden --wildcard --keep-global-symbol=tegula_* tegula.o)
add_library(tegula_static STATIC tegula.o)
target_include_directories(tegula_static INTERFACE include)
target_link_libraries(tegula_static PRIVATE ${CORE_DEPENDENCIES})
set_target_properties(tegula_static PROPERTIES OUTPUT_NAME tegula LINKER_LANGUAGE C)

add_library(tegula SHARED $<TARGET_OBJECTS:tegula_core>)
target_include_directories(tegula PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(tegula PRIVATE tegula_core)
target_link_options(tegula PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)

# The command and the Python module share the library when it holds LLVM, so that a package has one copy of that.
if(TEGULA_STATIC_LLVM)
  set(PUBLIC_LIBRARY tegula Threads::Threads m)
else()
  set(PUBLIC_LIBRARY tegula_static)
endif()
add_subdirectory(src/cli)
add_subdirectory(python)

# Their code is in every package, and so their licences must be.
set(LINKED_ARCHIVES ${LLVM_LIBRARY} ${NANOPB_LIBRARY} ${JANSSON_LIBRARY})
list(FILTER LINKED_ARCHIVES INCLUDE REGEX "\\.a$")
if(SKBUILD)
  include(cmake/wheel.cmake)
else()
  include(cmake/install.cmake)
  enable_testing()
  add_subdirectory(tests/unit)
  add_subdirectory(tests/fuzz)
endif()
