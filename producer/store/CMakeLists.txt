pkg_check_modules(drainq_sqlite REQUIRED IMPORTED_TARGET GLOBAL sqlite3)

drainq_library(drainq_store sqlite_connection.cpp sqlite_store.cpp)
target_link_libraries(drainq_store PUBLIC drainq_common PkgConfig::drainq_sqlite)
