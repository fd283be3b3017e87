file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
file(GLOB support CONFIGURE_DEPENDS support/*.c)

if(NOT SLUIS_FUZZ)
  # Never built. It gives clang-tidy the compile commands.
  add_library(sluis_fuzz_sources OBJECT EXCLUDE_FROM_ALL ${targets} ${support})
  target_link_libraries(sluis_fuzz_sources PRIVATE PkgConfig::CJSON PkgConfig::CURL PkgConfig::PQ)
  return()
endif()
if(NOT CMAKE_C_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "SLUIS_FUZZ needs libFuzzer: add -DCMAKE_C_COMPILER=clang-14")
endif()

# Not position-independent: clang 14's AddressSanitizer can't start such a program under wide address
# randomisation, which newer kernels have.
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
add_compile_options(-fno-pie -fsanitize=address,undefined -fno-sanitize-recover=all -gline-tables-only)
add_link_options(-fsanitize=address,undefined,fuzzer -Wl,--as-needed,--wrap=io_read_file)

# The parsers, without the code that starts processes, opens databases or dials.
set(gateway ${PROJECT_SOURCE_DIR}/gateway)
file(GLOB parsers CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/common/*.c ${gateway}/base/*.c ${gateway}/policy/*.c ${gateway}/run/*.c
  ${gateway}/openapi/*.c ${gateway}/sources/*/type.c ${gateway}/sources/*/settings*.c
  ${PROJECT_SOURCE_DIR}/evaluator/cells/*.c)
list(FILTER parsers EXCLUDE REGEX
  "/(landlock|privileges|usage|child|run/(bundle.*|fetche.*|inputs|receipt|record|slots))\\.c$")
foreach(name
    broker/provenance doors/e2b/multipart doors/e2b/paths
    doors/http/browser_guard guard/masks guard/order guard/protocol/messages guard/protocol/places guard/pump
    guard/spec guard/verify sign_in/jwt sign_in/key_set sources/allowance sources/file_hash sources/huge_pages
    sources/staged_input
    sources/registry/types sources/report sources/sql_settings sources/http/endpoint_path
    sources/http/content_type sources/http/endpoint sources/http/escapes sources/http/inflater
    sources/http/body sources/http/link_header sources/http/page sources/http/pager
    sources/http/envelope sources/http/envelope_headers sources/http/envelope_sums
    sources/http/envelope_words sources/http/next_page sources/http/numbering
    sources/http/page_facts sources/http/redactor sources/http/repeats sources/http/reply_head sources/http/url
    sources/http/address sources/http/attribute_filter sources/http/overlap sources/http/route sources/http/url_pattern
    libpq/compare libpq/url sources/sql_overlap sources/sql_reads sources/sql_rules sources/state_files
    sources/postgres/node_tree sources/postgres/request sources/postgres/scanner sources/sql_source
    sources/postgres/cells sources/postgres/connection sources/postgres/instants sources/postgres/portal
    sources/postgres/rows sources/postgres/wire sources/table/table_writer
    sources/mysql/database sources/mysql/lexer sources/mysql/offered sources/mysql/url
    sources/mcp/arguments sources/mcp/json_schema sources/mcp/message_stream sources/mcp/overlap
    sources/mcp/param_headers sources/mcp/pin sources/mcp/reply sources/mcp/result
    sources/folder/paths sources/folder/pattern sources/s3/xml
    sources/sql_descriptions sources/sqlite/call sources/sqlite/protocol/message sources/sqlite/request)
  list(APPEND parsers ${gateway}/${name}.c)
endforeach()
add_library(sluis_parsers STATIC ${parsers})
# The stack's depth varies with its random start, and would make two runs differ.
target_compile_options(sluis_parsers PRIVATE -fsanitize=fuzzer-no-link -fno-sanitize-coverage=stack-depth)
target_link_libraries(sluis_parsers PUBLIC
  PkgConfig::CJSON PkgConfig::CRYPTO PkgConfig::CURL PkgConfig::PCRE2 PkgConfig::PQ PkgConfig::YAML PkgConfig::ZLIB)

add_library(sluis_fuzz_support OBJECT ${support})
target_link_libraries(sluis_fuzz_support PUBLIC sluis_parsers)
# See support/machine.h. These are renamed, not wrapped, because libFuzzer needs the real ones.
foreach(function access clock_gettime getenv realpath)
  target_compile_definitions(sluis_parsers PUBLIC ${function}=machine_${function})
endforeach()

foreach(source ${targets})
  get_filename_component(program ${source} NAME_WE)
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE sluis_fuzz_support)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_test(NAME ${program} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run $<TARGET_FILE:${program}>)
endforeach()

# The row reader gets its server from the target, and so needs neither a socket nor a PGconn.
pkg_check_modules(SSL REQUIRED IMPORTED_TARGET libssl)
target_link_libraries(fuzz_postgres_rows PRIVATE PkgConfig::SSL)
target_link_options(fuzz_postgres_rows PRIVATE
  -Wl,--wrap=pg_query,--wrap=pg_read_from_server,--wrap=pg_storage_of
  -Wl,--wrap=staged_input_write,--wrap=wait_send_all)
