# The runtime that stand-alone models carry, as bitcode for each architecture, which src/target/standalone/embedded.c
# includes. It takes LLVM's own clang, and the architecture's C headers. What cannot be built is left empty.
ask_llvm(LLVM_TOOLS --bindir)
find_program(STANDALONE_CLANG clang PATHS ${LLVM_TOOLS} NO_DEFAULT_PATH)
if(NOT STANDALONE_CLANG)
  message(WARNING "${LLVM_TOOLS} has no clang (Debian: clang-19): this build will not write stand-alone models")
endif()

set(STANDALONE_SOURCES standalone/entry standalone/features cores device device_graphs device_ports device_queue executor
    failure idle_workspaces pages pool rows setup signature sizes state turns workspace)
list(TRANSFORM STANDALONE_SOURCES REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/runtime/\\0.c")
list(APPEND STANDALONE_SOURCES ${PROJECT_SOURCE_DIR}/src/support/map.c)
set(STANDALONE_FOLDER ${PROJECT_BINARY_DIR}/standalone)

function(add_standalone_runtime architecture)
  set(bitcode ${STANDALONE_FOLDER}/${architecture}.bc)
  set(flags --target=${architecture}-linux-gnu ${ARGN})
  set(headers /usr/${architecture}-linux-gnu/include)
  if(architecture STREQUAL CMAKE_SYSTEM_PROCESSOR)
    set(headers /usr/include)
  else()
    list(APPEND flags -nostdlibinc -isystem ${headers})
  endif()
  file(MAKE_DIRECTORY ${STANDALONE_FOLDER}/${architecture})
  if(NOT STANDALONE_CLANG OR NOT EXISTS ${headers}/stdio.h)
    message(STATUS "No stand-alone models for ${architecture}: they need clang and ${headers}")
    add_custom_command(OUTPUT ${bitcode} COMMAND truncate --size=0 ${bitcode} VERBATIM)
    return()
  endif()
  foreach(source ${STANDALONE_SOURCES})
    cmake_path(GET source STEM stem)
    set(part ${STANDALONE_FOLDER}/${architecture}/${stem}.bc)
    add_custom_command(OUTPUT ${part} DEPENDS ${source} DEPFILE ${part}.d VERBATIM
                       COMMAND ${CMAKE_C_COMPILER_LAUNCHER} ${STANDALONE_CLANG} ${flags} -std=gnu17 -O2 -fno-unroll-loops
                               -fPIC -D_GNU_SOURCE -DNDEBUG -I${PROJECT_SOURCE_DIR}/src -emit-llvm -MD -MF ${part}.d
                               -c ${source} -o ${part})
    list(APPEND parts ${part})
  endforeach()
  add_custom_command(OUTPUT ${bitcode} DEPENDS ${parts} COMMAND ${LLVM_TOOLS}/llvm-link ${parts} -o ${bitcode} VERBATIM)
endfunction()

add_standalone_runtime(x86_64)
add_standalone_runtime(aarch64 -mno-outline-atomics)

set(STANDALONE_INTERFACE ${PROJECT_SOURCE_DIR}/src/runtime/standalone/interface.h)
set_source_files_properties(src/target/standalone/embedded.c PROPERTIES
  COMPILE_DEFINITIONS "BITCODE_FOLDER=\"${STANDALONE_FOLDER}\";INTERFACE_PATH=\"${STANDALONE_INTERFACE}\""
  OBJECT_DEPENDS "${STANDALONE_FOLDER}/x86_64.bc;${STANDALONE_FOLDER}/aarch64.bc;${STANDALONE_INTERFACE}")

# Never built: this has those files linted.
add_library(standalone_entry OBJECT EXCLUDE_FROM_ALL src/runtime/standalone/entry.c src/runtime/standalone/features.c)
target_include_directories(standalone_entry PRIVATE src)
