# What `cmake --install` and `cpack` deliver: the components `programs` and `libraries`.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/drainq)

foreach(name IN ITEMS client format consumer consumer_core common proto)
  set_target_properties(drainq_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS drainq_${name} EXPORT drainq
          ARCHIVE COMPONENT libraries
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endforeach()
install(DIRECTORY common/include/ consumer/include/ producer/client/include/
        TYPE INCLUDE COMPONENT libraries)
install(EXPORT drainq NAMESPACE drainq:: FILE drainq-targets.cmake
        DESTINATION ${package_dir} COMPONENT libraries)
write_basic_package_version_file(drainq-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/drainq-config.cmake cmake/dependencies.cmake
              ${PROJECT_BINARY_DIR}/drainq-config-version.cmake
        DESTINATION ${package_dir} COMPONENT libraries)
install(FILES LICENSE RENAME copyright
        DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/libdrainq-dev COMPONENT libraries)

if(NOT DRAINQ_BUILD_PROGRAMS)
  return()
endif()

install(TARGETS drainq drainq-consumer RUNTIME COMPONENT programs)
install(DIRECTORY deploy/systemd/ DESTINATION lib/systemd/system COMPONENT programs)
install(FILES LICENSE RENAME copyright TYPE DOC COMPONENT programs)
install(DIRECTORY examples TYPE DOC USE_SOURCE_PERMISSIONS COMPONENT programs
        PATTERN __pycache__ EXCLUDE)

# Manual pages and shell completions come from running the programs.
if(NOT CMAKE_CROSSCOMPILING)
  install(CODE "set(describe \"${PROJECT_SOURCE_DIR}/cmake/describe-program\")
                set(data_dir \"${CMAKE_INSTALL_DATAROOTDIR}\")" COMPONENT programs)
  install(CODE [[
    execute_process(COMMAND mktemp -d OUTPUT_VARIABLE share OUTPUT_STRIP_TRAILING_WHITESPACE
                    COMMAND_ERROR_IS_FATAL ANY)
    foreach(program IN ITEMS "$<TARGET_FILE:drainq>" "$<TARGET_FILE:drainq-consumer>")
      execute_process(COMMAND "${describe}" "${program}" "${share}" COMMAND_ERROR_IS_FATAL ANY)
    endforeach()
    file(GLOB described "${share}/*")
    cmake_path(ABSOLUTE_PATH data_dir BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
    file(INSTALL ${described} DESTINATION "${data_dir}" NO_SOURCE_PERMISSIONS)
    file(REMOVE_RECURSE "${share}")
  ]] COMPONENT programs)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The drainq project")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)

set(CPACK_DEBIAN_PROGRAMS_PACKAGE_NAME drainq)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_DEPENDS tzdata)
set(CPACK_DEBIAN_PROGRAMS_DESCRIPTION "The producer with its command line, and the consumer.")

# What cmake/dependencies.cmake looks for.
set(CPACK_DEBIAN_LIBRARIES_PACKAGE_NAME libdrainq-dev)
set(CPACK_DEBIAN_LIBRARIES_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_LIBRARIES_PACKAGE_DEPENDS
    "pkgconf, libzmq3-dev, libsodium-dev, libxxhash-dev, libprotobuf-dev, libspdlog-dev, libabsl-dev")
set(CPACK_DEBIAN_LIBRARIES_DESCRIPTION "The C++ libraries drainq::client and drainq::consumer.")

# Debian wants a changelog in every package. The brackets are for a mail address, and there is none.
string(TIMESTAMP packaged "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE ${PROJECT_BINARY_DIR}/changelog
     "drainq (${PROJECT_VERSION}) unstable; urgency=medium\n\n"
     "  * Version ${PROJECT_VERSION}. The history of the source has the changes.\n\n"
     " -- ${CPACK_PACKAGE_CONTACT} <>  ${packaged}\n")
# Renamed into place, since an installation from this folder may be under way.
execute_process(COMMAND gzip -9nf --suffix .new ${PROJECT_BINARY_DIR}/changelog COMMAND_ERROR_IS_FATAL ANY)
file(RENAME ${PROJECT_BINARY_DIR}/changelog.new ${PROJECT_BINARY_DIR}/changelog.gz)
install(FILES ${PROJECT_BINARY_DIR}/changelog.gz TYPE DOC COMPONENT programs)
install(FILES ${PROJECT_BINARY_DIR}/changelog.gz
        DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/libdrainq-dev COMPONENT libraries)

include(CPack)
