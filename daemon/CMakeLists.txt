# Each folder is one library made of its sources but `main.cpp`, and is named after the folder's last part. It sees its own
# headers and those of the libraries that it links, and no others, so an include in the wrong direction fails the build.
function(bulkhead_library folder)
  cmake_path(GET folder FILENAME name)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.hpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(bulkhead_${name} STATIC ${sources})
  add_library(bulkhead::${name} ALIAS bulkhead_${name})
  target_link_libraries(bulkhead_${name} ${ARGN})

  set(view ${CMAKE_CURRENT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${view}/${folder})
  foreach(header IN LISTS headers)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${header} ${view}/${header} SYMBOLIC)
  endforeach()
  target_include_directories(bulkhead_${name} PUBLIC ${view})
endfunction()

function(bulkhead_program program folder)
  cmake_path(GET folder FILENAME name)
  add_executable(${program} ${folder}/main.cpp)
  target_link_libraries(${program} PRIVATE bulkhead::${name} ${ARGN})
endfunction()

bulkhead_library(base PUBLIC tl::expected)
target_include_directories(bulkhead_base SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
set_property(SOURCE base/format.cpp PROPERTY COMPILE_DEFINITIONS FMT_HEADER_ONLY)
set_property(SOURCE base/version.cpp PROPERTY COMPILE_DEFINITIONS BULKHEAD_VERSION="${PROJECT_VERSION}")

bulkhead_library(model PUBLIC bulkhead::base)
bulkhead_library(os PUBLIC bulkhead::base Threads::Threads)
# The static programs do not use it, and must not link it.
set_property(SOURCE os/accounts.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
bulkhead_library(event PUBLIC bulkhead::os PRIVATE PkgConfig::systemd)
bulkhead_library(systemd PUBLIC bulkhead::os PRIVATE PkgConfig::systemd)
bulkhead_library(config PUBLIC bulkhead::model PRIVATE bulkhead::os PkgConfig::yaml PkgConfig::hwloc)
bulkhead_library(protocol PUBLIC bulkhead::model PRIVATE PkgConfig::json)

# The daemon.
bulkhead_library(policy PUBLIC bulkhead::model)
bulkhead_library(lifecycle PUBLIC bulkhead::policy)
bulkhead_library(wording PUBLIC bulkhead::policy)
bulkhead_library(alerts PUBLIC bulkhead::wording)
bulkhead_library(store PUBLIC bulkhead::model bulkhead::os PRIVATE SQLite::SQLite3 PkgConfig::zstd)
bulkhead_library(metrics PUBLIC bulkhead::model PRIVATE prometheus-cpp::pull civetweb::civetweb-cpp)
bulkhead_library(server/rpc PUBLIC bulkhead::protocol bulkhead::event bulkhead::systemd)
bulkhead_library(server/dispatch PUBLIC bulkhead::lifecycle bulkhead::event)
bulkhead_library(server/storage PUBLIC bulkhead::dispatch bulkhead::store bulkhead::systemd)
bulkhead_library(server/executors PUBLIC bulkhead::dispatch bulkhead::rpc PRIVATE bulkhead::store)
bulkhead_library(server/telemetry PUBLIC bulkhead::executors bulkhead::storage bulkhead::alerts bulkhead::metrics)
bulkhead_library(server/pools PUBLIC bulkhead::telemetry bulkhead::config)
bulkhead_library(server/handlers PUBLIC bulkhead::pools)
bulkhead_library(server PUBLIC bulkhead::handlers)
bulkhead_program(bulkheadd server)

# The keeper.
bulkhead_library(keeper/spawner PUBLIC bulkhead::os)
bulkhead_library(keeper/cgroups PUBLIC bulkhead::protocol bulkhead::os PRIVATE bulkhead::systemd PkgConfig::cgroup)
bulkhead_library(keeper/launch PUBLIC bulkhead::cgroups bulkhead::spawner bulkhead::event bulkhead::systemd)
bulkhead_library(keeper/output PUBLIC bulkhead::protocol bulkhead::event)
bulkhead_library(keeper PUBLIC bulkhead::launch bulkhead::output bulkhead::protocol)
bulkhead_program(bulkhead-spawner keeper/spawner static_runtime)
bulkhead_program(bulkhead-keeper keeper static_cxx_runtime)
add_dependencies(bulkhead-keeper bulkhead-spawner)

# The clients.
bulkhead_library(client PUBLIC bulkhead::protocol bulkhead::os PRIVATE bulkhead::spawner)
bulkhead_library(inspect PUBLIC bulkhead::client PRIVATE bulkhead::config bulkhead::cgroups bulkhead::systemd PkgConfig::ncurses)
bulkhead_program(bulkhead client static_runtime)
bulkhead_program(bulkhead-inspect inspect)

# Many hosts.
if(BULKHEAD_BRIDGE)
  bulkhead_library(cluster PUBLIC bulkhead::protocol bulkhead::os PRIVATE PkgConfig::nats)
  bulkhead_library(cluster/gateway PUBLIC bulkhead::cluster bulkhead::client)
  bulkhead_library(bridge PUBLIC bulkhead::cluster bulkhead::client bulkhead::systemd PRIVATE bulkhead::config bulkhead::metrics)
  bulkhead_program(bulkhead-cluster cluster/gateway)
  bulkhead_program(bulkhead-bridge bridge)
  install(TARGETS bulkhead-bridge bulkhead-cluster COMPONENT bridge)
endif()

install(TARGETS bulkhead bulkheadd bulkhead-keeper bulkhead-spawner bulkhead-inspect)
