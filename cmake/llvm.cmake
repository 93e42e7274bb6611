# The target `llvm`: LLVM's C API and its library. -DLLVM_CONFIG=PATH chooses an installation.
# llvm-config is used because LLVM's own CMake package needs a C++ compiler and every library that LLVM was built with.

find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config-20 llvm-config-21 llvm-config-22 llvm-config)
if(NOT LLVM_CONFIG)
  message(FATAL_ERROR "tegula needs LLVM 19 or later (Debian: llvm-19-dev), and found no llvm-config")
endif()

function(ask_llvm result)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  set(${result} ${answer} PARENT_SCOPE)
endfunction()

ask_llvm(LLVM_VERSION --version)
if(LLVM_VERSION VERSION_LESS 19)
  message(FATAL_ERROR "tegula needs LLVM 19 or later (Debian: llvm-19-dev), and ${LLVM_CONFIG} is ${LLVM_VERSION}")
endif()
ask_llvm(LLVM_INCLUDE --includedir)

# Sets `result` to all that a static link needs, unless some of that is not installed.
function(find_static_llvm result)
  execute_process(COMMAND ${LLVM_CONFIG} --link-static --libfiles --system-libs x86 aarch64 nvptx orcjit passes
                  OUTPUT_VARIABLE libraries ERROR_QUIET)
  separate_arguments(libraries UNIX_COMMAND "${libraries}")
  # Each page of relocations, and each library that is loaded for nothing, costs time and memory at every start.
  set(CMAKE_REQUIRED_LIBRARIES -Wl,--as-needed,--gc-sections ${libraries} stdc++)
  include(CheckFunctionExists)
  check_function_exists(LLVMGetVersion LLVM_LINKS_STATICALLY)
  include(CheckLinkerFlag)
  check_linker_flag(C LINKER:--fatal-warnings,-z,pack-relative-relocs LINKER_PACKS_RELOCATIONS)
  if(LINKER_PACKS_RELOCATIONS)
    list(APPEND CMAKE_REQUIRED_LIBRARIES -Wl,-z,pack-relative-relocs)
  endif()
  if(LLVM_LINKS_STATICALLY)
    set(${result} ${CMAKE_REQUIRED_LIBRARIES} PARENT_SCOPE)
  else()
    message(WARNING "LLVM's static libraries, or some that they need, were not found: using its shared library")
  endif()
endfunction()

if(TEGULA_STATIC_LLVM)
  find_static_llvm(LLVM_LIBRARY)
endif()
if(NOT LLVM_LIBRARY)
  ask_llvm(LLVM_LIBRARY --link-shared --libfiles)
endif()

add_library(llvm INTERFACE IMPORTED)
target_include_directories(llvm INTERFACE ${LLVM_INCLUDE})
target_link_libraries(llvm INTERFACE ${LLVM_LIBRARY})
# An installation outside the loader's search path must still be found by installed programs.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
