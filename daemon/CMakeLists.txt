# Each folder is one library made of all its sources but the programs' `*main.cpp`.
function(bulkhead_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "main\\.cpp$|/client/inspect/")
  add_library(bulkhead_${name} STATIC ${sources})
  add_library(bulkhead::${name} ALIAS bulkhead_${name})
  target_link_libraries(bulkhead_${name} ${ARGN})
endfunction()

find_package(fmt REQUIRED GLOBAL)
find_package(prometheus-cpp REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(tl-expected REQUIRED)
pkg_check_modules(cgroup REQUIRED IMPORTED_TARGET libcgroup)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc)
pkg_check_modules(json REQUIRED IMPORTED_TARGET RapidJSON)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp)
pkg_check_modules(ncurses REQUIRED IMPORTED_TARGET ncursesw)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)

bulkhead_library(base PUBLIC tl::expected)
target_include_directories(bulkhead_base PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(bulkhead_base SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
set_property(SOURCE base/format.cpp PROPERTY COMPILE_DEFINITIONS FMT_HEADER_ONLY)
set_property(SOURCE base/version.cpp PROPERTY COMPILE_DEFINITIONS BULKHEAD_VERSION="${PROJECT_VERSION}")

bulkhead_library(model PUBLIC bulkhead::base)
bulkhead_library(os PUBLIC bulkhead::base Threads::Threads)
bulkhead_library(wire PUBLIC bulkhead::model PRIVATE PkgConfig::json)
bulkhead_library(systemd PUBLIC bulkhead::os PRIVATE PkgConfig::systemd)
bulkhead_library(config PUBLIC bulkhead::model PRIVATE bulkhead::os PkgConfig::yaml PkgConfig::hwloc)
bulkhead_library(core PUBLIC bulkhead::model)
bulkhead_library(isolation PUBLIC bulkhead::model bulkhead::os PRIVATE bulkhead::systemd PkgConfig::cgroup)
bulkhead_library(keeper PUBLIC bulkhead::isolation bulkhead::wire bulkhead::systemd)
bulkhead_library(store PUBLIC bulkhead::model bulkhead::os PRIVATE SQLite::SQLite3)
bulkhead_library(metrics PUBLIC bulkhead::model PRIVATE prometheus-cpp::pull civetweb::civetweb-cpp)
bulkhead_library(server PUBLIC bulkhead::core bulkhead::config bulkhead::wire bulkhead::systemd bulkhead::store
                               bulkhead::metrics)

add_executable(bulkheadd server/main.cpp)
target_link_libraries(bulkheadd PRIVATE bulkhead::server)

add_executable(bulkhead-keeper keeper/main.cpp)
target_link_libraries(bulkhead-keeper PRIVATE bulkhead::keeper)

add_executable(bulkhead-spawner spawner/main.cpp spawner/child.cpp spawner/obstacle.cpp)
target_include_directories(bulkhead-spawner PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
add_dependencies(bulkhead-keeper bulkhead-spawner)

bulkhead_library(client PUBLIC bulkhead::wire bulkhead::os)
add_executable(bulkhead client/main.cpp)
target_link_libraries(bulkhead PRIVATE bulkhead::client)
if(NOT BULKHEAD_SANITIZE)
  # It halves the time that `bulkhead run` adds to a command, and that of a fork.
  target_link_options(bulkhead PRIVATE -static-pie)
  target_link_options(bulkhead-spawner PRIVATE -static-pie)
endif()

file(GLOB inspect_sources CONFIGURE_DEPENDS client/inspect/*.cpp)
add_executable(bulkhead-inspect ${inspect_sources})
target_link_libraries(bulkhead-inspect PRIVATE bulkhead::client bulkhead::config bulkhead::isolation bulkhead::systemd
                                               PkgConfig::ncurses)

install(TARGETS bulkhead bulkheadd bulkhead-keeper bulkhead-spawner bulkhead-inspect)
