pkg_check_modules(drainq_sqlite REQUIRED IMPORTED_TARGET GLOBAL sqlite3)
pkg_check_modules(drainq_pq REQUIRED IMPORTED_TARGET GLOBAL libpq)

drainq_library(drainq_store
  postgres_connection.cpp postgres_horizon.cpp postgres_scans.cpp postgres_store.cpp
  sqlite_connection.cpp sqlite_write_buffer.cpp sqlite_log_survey.cpp
  sqlite_reserve.cpp sqlite_store.cpp sqlite_tables.cpp)
target_link_libraries(drainq_store
  PUBLIC drainq_common PkgConfig::drainq_sqlite PkgConfig::drainq_pq)
