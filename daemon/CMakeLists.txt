# Each folder is one library, bulkhead::NAME, made of its sources but `main.cpp`. It sees its own headers and those of the
# libraries that it links, and no others, so an include in the wrong direction fails the build.
function(bulkhead_library name folder)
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
  add_executable(${program} ${folder}/main.cpp)
  target_link_libraries(${program} PRIVATE ${ARGN})
endfunction()

# What all programs share.
bulkhead_library(base common/base PUBLIC tl::expected)
target_include_directories(bulkhead_base SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
set_property(SOURCE common/base/format.cpp PROPERTY COMPILE_DEFINITIONS FMT_HEADER_ONLY)
set_property(SOURCE common/base/version.cpp PROPERTY COMPILE_DEFINITIONS BULKHEAD_VERSION="${PROJECT_VERSION}")
bulkhead_library(model common/model PUBLIC bulkhead::base)
bulkhead_library(os common/os PUBLIC bulkhead::base Threads::Threads)
# The static programs do not use it, and must not link it.
set_property(SOURCE common/os/accounts.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
bulkhead_library(event common/event PUBLIC bulkhead::os PRIVATE PkgConfig::systemd)
bulkhead_library(systemd common/systemd PUBLIC bulkhead::os PRIVATE PkgConfig::systemd)
bulkhead_library(config common/config PUBLIC bulkhead::model PRIVATE bulkhead::os PkgConfig::yaml PkgConfig::hwloc)
bulkhead_library(protocol common/protocol PUBLIC bulkhead::model PRIVATE PkgConfig::json)
bulkhead_library(metrics common/metrics PUBLIC bulkhead::model PRIVATE prometheus-cpp::pull civetweb::civetweb-cpp)

# The daemon's decisions, without I/O or a clock.
bulkhead_library(policy core/policy PUBLIC bulkhead::model)
bulkhead_library(lifecycle core/lifecycle PUBLIC bulkhead::policy)
bulkhead_library(wording core/wording PUBLIC bulkhead::policy)
bulkhead_library(alerts core/alerts PUBLIC bulkhead::wording)

# The daemon around them.
bulkhead_library(store bulkheadd/store PUBLIC bulkhead::model bulkhead::os PRIVATE SQLite::SQLite3 PkgConfig::zstd)
bulkhead_library(rpc bulkheadd/rpc PUBLIC bulkhead::protocol bulkhead::event bulkhead::systemd)
bulkhead_library(dispatch bulkheadd/dispatch PUBLIC bulkhead::lifecycle bulkhead::rpc)
bulkhead_library(storage bulkheadd/storage PUBLIC bulkhead::dispatch bulkhead::store)
bulkhead_library(keeper_link bulkheadd/keeper_link PUBLIC bulkhead::protocol bulkhead::event bulkhead::systemd)
bulkhead_library(workers bulkheadd/workers PUBLIC bulkhead::dispatch bulkhead::keeper_link)
bulkhead_library(executors bulkheadd/executors PUBLIC bulkhead::workers PRIVATE bulkhead::store)
bulkhead_library(telemetry bulkheadd/telemetry PUBLIC bulkhead::executors bulkhead::storage bulkhead::alerts bulkhead::metrics)
bulkhead_library(pools bulkheadd/pools PUBLIC bulkhead::telemetry bulkhead::config)
bulkhead_library(handlers bulkheadd/handlers PUBLIC bulkhead::pools)
bulkhead_library(daemon bulkheadd PUBLIC bulkhead::handlers)
bulkhead_program(bulkheadd bulkheadd bulkhead::daemon)

# The keeper.
bulkhead_library(spawner keeper/spawner PUBLIC bulkhead::os)
bulkhead_library(cgroups keeper/cgroups PUBLIC bulkhead::protocol bulkhead::os PRIVATE bulkhead::systemd PkgConfig::cgroup)
bulkhead_library(in_place keeper/in_place PUBLIC bulkhead::cgroups bulkhead::spawner bulkhead::event bulkhead::systemd)
bulkhead_library(launch keeper/launch PUBLIC bulkhead::in_place)
bulkhead_library(job_output keeper/output PUBLIC bulkhead::protocol bulkhead::event)
bulkhead_library(upgrade keeper/upgrade PUBLIC bulkhead::job_output bulkhead::launch)
bulkhead_library(keeper keeper PUBLIC bulkhead::upgrade)
bulkhead_program(bulkhead-spawner keeper/spawner bulkhead::spawner static_runtime)
bulkhead_program(bulkhead-keeper keeper bulkhead::keeper static_cxx_runtime)
add_dependencies(bulkhead-keeper bulkhead-spawner)

# The command line.
bulkhead_library(client cli/client PUBLIC bulkhead::protocol bulkhead::os)
bulkhead_library(cli_output cli/output PUBLIC bulkhead::client)
bulkhead_library(run cli/run PUBLIC bulkhead::cli_output PRIVATE bulkhead::spawner)
bulkhead_library(batch cli/batch PUBLIC bulkhead::cli_output)
bulkhead_library(cli cli/commands PUBLIC bulkhead::run bulkhead::batch)
bulkhead_library(inspect cli/inspect PUBLIC bulkhead::cli PRIVATE bulkhead::config bulkhead::cgroups bulkhead::systemd PkgConfig::ncurses)
bulkhead_program(bulkhead cli/commands bulkhead::cli static_runtime)
bulkhead_program(bulkhead-inspect cli/inspect bulkhead::inspect)

# Many hosts.
if(BULKHEAD_BRIDGE)
  bulkhead_library(jetstream cluster/jetstream PUBLIC bulkhead::protocol bulkhead::os PRIVATE PkgConfig::nats)
  bulkhead_library(gateway cluster/gateway PUBLIC bulkhead::jetstream bulkhead::cli)
  bulkhead_library(bridge cluster/bridge PUBLIC bulkhead::jetstream bulkhead::client bulkhead::systemd
                   PRIVATE bulkhead::config bulkhead::metrics)
  bulkhead_program(bulkhead-cluster cluster/gateway bulkhead::gateway)
  bulkhead_program(bulkhead-bridge cluster/bridge bulkhead::bridge)
  install(TARGETS bulkhead-bridge bulkhead-cluster COMPONENT bridge)
endif()

install(TARGETS bulkhead bulkheadd bulkhead-keeper bulkhead-spawner bulkhead-inspect)
