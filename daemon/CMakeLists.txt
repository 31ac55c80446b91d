# Each folder is one library made of all its sources but the programs' `*main.cpp`.
function(bulkhead_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "main\\.cpp$|/client/inspect/")
  add_library(bulkhead_${name} STATIC ${sources})
  add_library(bulkhead::${name} ALIAS bulkhead_${name})
  target_link_libraries(bulkhead_${name} ${ARGN})
endfunction()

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
target_link_libraries(bulkhead-spawner PRIVATE static_runtime)
add_dependencies(bulkhead-keeper bulkhead-spawner)

bulkhead_library(client PUBLIC bulkhead::wire bulkhead::os)
add_executable(bulkhead client/main.cpp)
target_link_libraries(bulkhead PRIVATE bulkhead::client static_runtime)

file(GLOB inspect_sources CONFIGURE_DEPENDS client/inspect/*.cpp)
add_executable(bulkhead-inspect ${inspect_sources})
target_link_libraries(bulkhead-inspect PRIVATE bulkhead::client bulkhead::config bulkhead::isolation bulkhead::systemd
                                               PkgConfig::ncurses)

install(TARGETS bulkhead bulkheadd bulkhead-keeper bulkhead-spawner bulkhead-inspect)
