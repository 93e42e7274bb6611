find_library(CMOCKA_LIBRARY cmocka)
if(NOT CMOCKA_LIBRARY)
  message(STATUS "cmocka was not found: the unit tests will not be built")
  return()
endif()

file(GLOB UNIT_TESTS CONFIGURE_DEPENDS *_test.c)
file(GLOB TEST_SUPPORT CONFIGURE_DEPENDS support/*.c)

add_library(test_support STATIC ${TEST_SUPPORT})
target_link_libraries(test_support PUBLIC tegula_core ${CMOCKA_LIBRARY})

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
foreach(source ${UNIT_TESTS})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  # The layout tests link without LLVM, and that of the public interface sees only what the shared library exports.
  if(name STREQUAL layout_api_test)
    target_link_libraries(${name} tegula_layout ${CMOCKA_LIBRARY})
  elseif(name MATCHES "^layout_(algebra|plan|random|shapes)_test$")
    target_link_libraries(${name} tegula_layout_core ${CMOCKA_LIBRARY})
  else()
    target_link_libraries(${name} test_support)
  endif()
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT TEGULA_CACHE_MIB=0)
endforeach()

# The longest start first, so that none is left to run alone at the end.
set_tests_properties(special_test graph_passes_test late_sizes_test narrow_types_test expr_test PROPERTIES COST 10)
set_tests_properties(driver_api_test PROPERTIES SKIP_RETURN_CODE 77)
find_path(CUDA_HEADERS cuda.h PATHS /usr/local/cuda/include /opt/cuda/include)
if(CUDA_HEADERS)
  target_include_directories(driver_api_test SYSTEM PRIVATE ${CUDA_HEADERS})
endif()

# A libcuda.so.1 for tests. It takes only the emulator from the core, and so needs no LLVM.
add_library(mock_driver SHARED mock_driver.c)
target_include_directories(mock_driver PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(mock_driver PRIVATE $<TARGET_FILE:tegula_core> Threads::Threads m)
add_dependencies(mock_driver tegula_core)
set_target_properties(mock_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mock)

target_link_libraries(cuda_api_test mock_driver)

# serving_test under ThreadSanitizer. Only what runs share is compiled again: the rest comes from the library as it is.
file(GLOB SHARED_BY_RUNS CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/runtime/*.c ${PROJECT_SOURCE_DIR}/src/api/*.c
     ${PROJECT_SOURCE_DIR}/src/support/*.c ${PROJECT_SOURCE_DIR}/src/ir/interpret*.c
     ${PROJECT_SOURCE_DIR}/src/runtime/emulator/emulator.c ${PROJECT_SOURCE_DIR}/src/runtime/emulator/memory.c
     ${PROJECT_SOURCE_DIR}/src/target/reference.c ${PROJECT_SOURCE_DIR}/src/target/*/program.c)
add_library(watched_runtime OBJECT EXCLUDE_FROM_ALL ${SHARED_BY_RUNS})
target_compile_options(watched_runtime PUBLIC -fsanitize=thread -O1 -g)
target_link_options(watched_runtime PUBLIC -fsanitize=thread)
target_link_libraries(watched_runtime PUBLIC tegula_core)
foreach(name pool serving)
  add_executable(${name}_races EXCLUDE_FROM_ALL ${name}_test.c)
  target_link_libraries(${name}_races watched_runtime test_support)
endforeach()
# clang-tidy would check each of their files a second time.
set_target_properties(watched_runtime pool_races serving_races PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_executable(operators_page operators_page.c)
target_link_libraries(operators_page tegula_core)
add_test(NAME operators_page COMMAND operators_page check ${PROJECT_SOURCE_DIR}/docs/operators.md)

add_executable(run_ir run_ir.c)
target_link_libraries(run_ir tegula_core)

add_executable(run_ptx run_ptx.c)
target_link_libraries(run_ptx tegula_core)

add_executable(conversion_trials conversion_trials.c)
target_link_libraries(conversion_trials test_support)
