cmake_minimum_required(VERSION 3.25)
project(bulkhead VERSION 0.3.0 DESCRIPTION "Runs jobs in isolated pools of CPUs and cgroups" LANGUAGES C CXX)

option(BULKHEAD_WERROR "Treat warnings as errors" OFF)
option(BULKHEAD_TESTS "Build the tests and benchmarks, which need GoogleTest" OFF)
option(BULKHEAD_STATIC "Link the client and the spawner statically, where the host can" ON)
option(BULKHEAD_BRIDGE "Build the programs for many hosts, which need libnats" ON)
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
  add_compile_definitions(BULKHEAD_SANITIZED)
  add_link_options(-fsanitize=${BULKHEAD_SANITIZE})
endif()

include(GNUInstallDirs)
include(CheckCXXSourceCompiles)
include(CheckCXXSymbolExists)

# All that the host lacks is gathered, so that one run names it all.
set(lacking "")
function(require is_there what)
  if(NOT is_there)
    set(lacking "${lacking}\n  ${what}" PARENT_SCOPE)
  endif()
endfunction()

# CMake caches a failed check, which would hide that the host has been mended since.
function(forget_if_failed result)
  if(NOT ${result})
    unset(${result} CACHE)
  endif()
endfunction()

check_cxx_source_compiles([[
  #include <algorithm>
  #include <bit>
  #include <span>
  int main(int count, char** words) {
    return ({ std::bit_cast<long>(std::ranges::count(std::span(words, count), nullptr)) > 0; });
  }]] HAS_CXX20)
require("${HAS_CXX20}" "a compiler and a library for C++20 with GNU extensions, such as GCC 12 or Clang 14")
forget_if_failed(HAS_CXX20)

foreach(function close_range _Fork sigabbrev_np posix_spawn_file_actions_addchdir_np)
  check_cxx_symbol_exists(${function} "spawn.h;string.h;unistd.h" HAS_${function})
  require("${HAS_${function}}" "glibc 2.34 or newer, for ${function}")
  forget_if_failed(HAS_${function})
endforeach()

check_cxx_symbol_exists(CLONE_INTO_CGROUP linux/sched.h HAS_CLONE_INTO_CGROUP)
require("${HAS_CLONE_INTO_CGROUP}" "the headers of Linux 5.7 or newer (Debian: linux-libc-dev)")
forget_if_failed(HAS_CLONE_INTO_CGROUP)

find_package(Threads REQUIRED)
find_package(fmt 8 QUIET)
require("${fmt_FOUND}" "fmt 8 or newer (Debian: libfmt-dev)")
find_package(tl-expected QUIET)
require("${tl-expected_FOUND}" "tl::expected (Debian: libexpected-dev)")
find_package(SQLite3 3.37 QUIET)
require("${SQLite3_FOUND}" "SQLite 3.37 or newer (Debian: libsqlite3-dev)")

# The exporter hands civetweb's callbacks to prometheus-cpp, so both must use the same civetweb.
find_package(civetweb QUIET)
if(NOT TARGET civetweb::civetweb-cpp)
  require(FALSE "civetweb with its CMake files, built with CIVETWEB_ENABLE_CXX=ON (Debian: libcivetweb-dev)")
endif()
find_package(prometheus-cpp QUIET)
if(NOT TARGET prometheus-cpp::pull OR PROMETHEUS_CPP_USE_THIRDPARTY_LIBRARIES)
  require(FALSE "prometheus-cpp, built with ENABLE_PULL=ON and USE_THIRDPARTY_LIBRARIES=OFF, and the libraries that it \
uses (Debian: prometheus-cpp-dev libcurl4-openssl-dev zlib1g-dev)")
endif()

# Makes the target PkgConfig::NAME.
macro(require_module name module what)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${module})
  require("${${name}_FOUND}" "${what}")
endmacro()

find_package(PkgConfig QUIET)
require("${PKG_CONFIG_FOUND}" "pkg-config (Debian: pkg-config)")
if(PKG_CONFIG_FOUND)
  require_module(cgroup libcgroup>=2.0 "libcgroup 2.0 or newer (Debian: libcgroup-dev)")
  require_module(hwloc hwloc>=2.8 "hwloc 2.8 or newer (Debian: libhwloc-dev)")
  require_module(json RapidJSON "RapidJSON (Debian: rapidjson-dev)")
  require_module(yaml yaml-cpp "yaml-cpp (Debian: libyaml-cpp-dev)")
  require_module(ncurses ncursesw "ncurses with wide characters (Debian: libncurses-dev)")
  require_module(zstd libzstd "zstd (Debian: libzstd-dev)")
  require_module(systemd libsystemd>=243 "libsystemd 243 or newer (Debian: libsystemd-dev)")
  if(BULKHEAD_BRIDGE)
    require_module(nats libnats>=3.4 "libnats 3.4 or newer, unless BULKHEAD_BRIDGE=OFF (Debian: libnats-dev)")
  endif()
endif()

if(BULKHEAD_TESTS)
  find_package(GTest QUIET)
  if(NOT TARGET GTest::gmock_main)
    require(FALSE "GoogleTest and GoogleMock, for BULKHEAD_TESTS=ON (Debian: libgtest-dev libgmock-dev)")
  endif()
endif()

if(lacking)
  message(FATAL_ERROR "bulkhead needs these, which are missing or too old:${lacking}\n"
                      "If one is installed in an unusual place, name its prefix in CMAKE_PREFIX_PATH.")
endif()

# For programs that are started often. It halves the time that `bulkhead run` adds to a command, and that of a fork.
add_library(static_runtime INTERFACE)
# For the keeper, which uses so little of libstdc++ that mapping all of it would cost a megabyte.
add_library(static_cxx_runtime INTERFACE)
if(BULKHEAD_STATIC AND NOT BULKHEAD_SANITIZE)
  block()
    set(CMAKE_REQUIRED_LINK_OPTIONS -static-pie)
    check_cxx_source_compiles("int main() { delete new int; }" HAS_STATIC_RUNTIME)
  endblock()
  if(HAS_STATIC_RUNTIME)
    target_link_options(static_runtime INTERFACE -static-pie)
    target_link_options(static_cxx_runtime INTERFACE -static-libstdc++ -static-libgcc)
  else()
    message(NOTICE "There is no static libc or libstdc++, so all programs are linked dynamically and jobs start more "
                   "slowly. Install both, or accept that with -DBULKHEAD_STATIC=OFF.")
  endif()
  forget_if_failed(HAS_STATIC_RUNTIME)
endif()

add_subdirectory(daemon)
add_subdirectory(etc)
add_subdirectory(systemd)
if(BULKHEAD_TESTS)
  add_subdirectory(tests)
endif()
