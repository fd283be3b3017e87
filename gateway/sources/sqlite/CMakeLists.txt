if(SLUIS_SANITIZE)
  add_compile_definitions(SLUIS_SANITIZED)
endif()

pkg_check_modules(NETTLE REQUIRED IMPORTED_TARGET nettle)

sluis_library(sluis_sql_protocol protocol sluis_common)
sluis_library(sluis_source_sqlite . sluis_policy sluis_sources sluis_sql_protocol)

# The helper takes the arena alone from sluis_base, so that it loads none of the gateway's libraries.
sluis_library(sluis_sql_helper helper sluis_sql_protocol sluis_table PkgConfig::SQLITE PkgConfig::SECCOMP
  PkgConfig::NETTLE)
target_sources(sluis_sql_helper PRIVATE ${PROJECT_SOURCE_DIR}/gateway/base/arena.c)
# It calls SQLite several times for each cell, and all symbols are bound at the start anyway.
target_compile_options(sluis_sql_helper PRIVATE -fno-plt)

add_executable(sluis-sql helper/program/main.c)
target_link_libraries(sluis-sql PRIVATE sluis_sql_helper)
set_target_properties(sluis-sql PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SLUIS_LIBEXEC})
add_dependencies(sluis_source_sqlite sluis-sql)

# Two unit tests are of the helper's own code. Their targets are made later, in tests/unit.
if(SLUIS_TESTS)
  cmake_language(DEFER DIRECTORY ${PROJECT_SOURCE_DIR}
    CALL target_link_libraries source_sqlite_test_confine PRIVATE sluis_sql_helper)
  cmake_language(DEFER DIRECTORY ${PROJECT_SOURCE_DIR}
    CALL target_link_libraries source_sqlite_test_grants PRIVATE sluis_sql_helper)
endif()
