# tests/unit/NAME/*.cpp test the library bulkhead::NAME, and make the program build/tests/NAME-tests.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit unit/*)
if(NOT BULKHEAD_BRIDGE)
  list(REMOVE_ITEM folders jetstream)
endif()
foreach(folder IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS unit/${folder}/*.cpp)
  add_executable(${folder}-tests ${sources})
  target_link_libraries(${folder}-tests PRIVATE bulkhead::${folder} GTest::gmock_main)
  target_compile_definitions(${folder}-tests PRIVATE BULKHEAD_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_compile_options(${folder}-tests PRIVATE -O0) # They take longer to optimise than to run.
endforeach()

file(GLOB sources CONFIGURE_DEPENDS simulation/*.cpp)
add_executable(simulation-tests ${sources})
target_link_libraries(simulation-tests PRIVATE bulkhead::lifecycle bulkhead::alerts GTest::gtest_main)

# Only Clang can link the fuzzers. They are targets everywhere so that the linter knows how they are compiled.
add_custom_target(fuzzers)
foreach(name socket keeper worker config)
  add_executable(fuzz-${name} EXCLUDE_FROM_ALL fuzz/${name}.cpp)
  target_link_libraries(fuzz-${name} PRIVATE bulkhead::protocol bulkhead::config -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz-${name})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS bench/*.cpp)
add_executable(bench-tool ${sources})
target_link_libraries(bench-tool PRIVATE bulkhead::os static_runtime)
if(BULKHEAD_SANITIZE)
  set_property(TARGET bench-tool PROPERTY EXCLUDE_FROM_ALL ON)
endif()
