# A program for each reader. With TEGULA_FUZZ it is a libFuzzer target; otherwise it replays the files that it is given.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_custom_target(fuzzers)

add_library(fuzz_support STATIC fuzz.c)
if(TEGULA_FUZZ)
  # libFuzzer only looks for it weakly, which takes nothing from an archive.
  target_sources(fuzz_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/mutate.c)
  target_link_libraries(fuzz_support INTERFACE ${NANOPB_LIBRARY})
  target_link_options(fuzz_support INTERFACE -fsanitize=fuzzer)
else()
  target_sources(fuzz_support PRIVATE replay.c)
endif()

function(add_fuzzer reader)
  add_executable(fuzz_${reader} ${reader}.c)
  target_link_libraries(fuzz_${reader} fuzz_support ${ARGN})
  add_dependencies(fuzzers fuzz_${reader})
endfunction()

add_library(fuzz_checks STATIC checks.c)
target_link_libraries(fuzz_checks tegula_core)
foreach(reader onnx mlir ir chip pim ptx)
  add_fuzzer(${reader} fuzz_checks)
endforeach()

# These two are the command line's.
get_target_property(CLI_LIBRARIES tegula_cli LINK_LIBRARIES)
add_library(fuzz_cli STATIC "$<FILTER:$<TARGET_OBJECTS:tegula_cli>,EXCLUDE,/main\\.c>")
set_target_properties(fuzz_cli PROPERTIES LINKER_LANGUAGE C)
target_include_directories(fuzz_cli INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fuzz_cli ${CLI_LIBRARIES})
add_dependencies(fuzz_cli tegula_cli)
foreach(reader npy layout)
  add_fuzzer(${reader} fuzz_cli)
endforeach()

# Linked statically, LLVM's own allocations would fail too, and it ends the process when one does.
if(NOT TEGULA_STATIC_LLVM)
  set(WRAPPED malloc calloc realloc posix_memalign strdup mmap munmap arena_allocate arena_copy arena_format)
  list(TRANSFORM WRAPPED PREPEND LINKER:--wrap=)
  add_executable(fail_allocations fail_allocations.c faults.c)
  target_link_libraries(fail_allocations tegula_core)
  target_link_options(fail_allocations PRIVATE ${WRAPPED})
endif()
