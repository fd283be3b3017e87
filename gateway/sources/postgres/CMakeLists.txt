pkg_check_modules(SSL REQUIRED IMPORTED_TARGET libssl)

sluis_library(sluis_source_postgres . sluis_policy sluis_sources sluis_table sluis_libpq PkgConfig::SSL)

file(GLOB scripts CONFIGURE_DEPENDS sql/*.sql)
set_source_files_properties(scripts.c PROPERTIES
  OBJECT_DEPENDS "${scripts}" COMPILE_DEFINITIONS SQL_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/sql")
