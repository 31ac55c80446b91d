install(FILES man/bulkhead.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES man/bulkhead.yaml.5 DESTINATION ${CMAKE_INSTALL_MANDIR}/man5)
install(FILES man/bulkheadd.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(FILES completions/bulkhead.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME bulkhead)
install(FILES completions/bulkhead.zsh DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions RENAME _bulkhead)
install(FILES bulkhead.yaml needrestart.conf prometheus-rules.yaml ../README.md ../CHANGELOG.md ../CONTRIBUTING.md TYPE DOC)
install(DIRECTORY examples ../docs TYPE DOC PATTERN __pycache__ EXCLUDE)

# The manual's links lead to these below etc/, as in the repository.
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/links)
foreach(name examples prometheus-rules.yaml)
  file(CREATE_LINK ../${name} ${CMAKE_CURRENT_BINARY_DIR}/links/${name} SYMBOLIC)
endforeach()
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/links/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/etc)

# Only the package writes to /etc, where dpkg keeps an operator's changes.
install(FILES bulkhead.yaml DESTINATION /etc/bulkhead COMPONENT conffiles EXCLUDE_FROM_ALL)
install(FILES needrestart.conf DESTINATION /etc/needrestart/conf.d RENAME bulkhead.conf
        COMPONENT conffiles EXCLUDE_FROM_ALL)

# Debian's folder for modules that suit every Python 3.
install(DIRECTORY clients/python/bulkhead DESTINATION lib/python3/dist-packages PATTERN __pycache__ EXCLUDE)
# As source, so that the package needs no JDK.
install(DIRECTORY clients/java DESTINATION ${CMAKE_INSTALL_DATADIR}/bulkhead PATTERN target EXCLUDE)
