drainq_library(drainq_access access_list.cpp allowed_users.cpp key_folder.cpp keyring.cpp)
target_link_libraries(drainq_access PUBLIC drainq_common PRIVATE PkgConfig::drainq_sodium)
