cmake_minimum_required(VERSION 3.25)
project(bulkhead VERSION 0.1.0 DESCRIPTION "Runs jobs in isolated pools of CPUs and cgroups" LANGUAGES C CXX)

option(BULKHEAD_WERROR "Treat warnings as errors" OFF)
option(BULKHEAD_TESTS "Build the tests and benchmarks" ON)
set(BULKHEAD_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Designated initializers leave fields out on purpose.
add_compile_options(-Wall -Wextra -Wconversion -Wno-sign-conversion -Wimplicit-fallthrough
                    -Wno-missing-field-initializers -fstack-protector-strong -ffunction-sections
                    -fvisibility=hidden -fno-plt
                    $<$<BOOL:${BULKHEAD_WERROR}>:-Werror>)
add_link_options(LINKER:--gc-sections,--as-needed,-z,relro,-z,now)
if(BULKHEAD_SANITIZE)
  add_compile_options(-fsanitize=${BULKHEAD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${BULKHEAD_SANITIZE})
endif()

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(daemon)
add_subdirectory(etc)
add_subdirectory(systemd)
if(BULKHEAD_TESTS)
  add_subdirectory(tests)
endif()
