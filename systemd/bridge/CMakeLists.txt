# The package bulkhead-bridge: cpack --config CPackBridge.cmake
install_units(bridge system ${CMAKE_CURRENT_SOURCE_DIR}/bulkhead-bridge.service)
install(FILES ../../etc/man/bulkhead-bridge.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8 COMPONENT bridge)
install(FILES default DESTINATION /etc/default RENAME bulkhead-bridge COMPONENT bridge-conffiles EXCLUDE_FROM_ALL)

set(CPACK_OUTPUT_CONFIG_FILE ${PROJECT_BINARY_DIR}/CPackBridge.cmake)
set(CPACK_PACKAGE_NAME bulkhead-bridge)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Lets bulkhead's pools span many hosts, on NATS JetStream")
set(CPACK_PACKAGE_DESCRIPTION "The bridge runs a cluster's jobs in this host's pools. With this package,\n\
`bulkhead --nats URL` submits and follows them.")
set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};bulkhead;bridge;/" "${PROJECT_BINARY_DIR};bulkhead;bridge-conffiles;/")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "bulkhead (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS nats-server)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA debian/*)
include(CPack)
