find_package(GTest REQUIRED)

# tests/unit/FOLDER/*.cpp test daemon/FOLDER, and make the program build/tests/FOLDER-tests.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit unit/*)
foreach(folder IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS unit/${folder}/*.cpp)
  add_executable(${folder}-tests ${sources})
  target_link_libraries(${folder}-tests PRIVATE bulkhead::${folder} GTest::gmock_main)
  target_compile_definitions(${folder}-tests PRIVATE BULKHEAD_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_compile_options(${folder}-tests PRIVATE -O0) # They take longer to optimise than to run.
endforeach()
