add_subdirectory(client)

if(DRAINQ_BUILD_PROGRAMS)
  add_subdirectory(store)
  add_subdirectory(core)
  add_subdirectory(server)
  add_subdirectory(http)
  add_subdirectory(cli)
endif()
