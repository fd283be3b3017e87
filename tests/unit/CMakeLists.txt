pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

add_subdirectory(new_type)

# Python can't load a library that has AddressSanitizer, so the tests get a build of their own.
file(GLOB cells_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/evaluator/cells/*.c)
add_library(sluis_cells STATIC ${cells_sources})
sluis_sanitize(sluis_cells)

# Likewise for parts of the evaluator's static programs.
set(evaluator ${PROJECT_SOURCE_DIR}/evaluator)
add_library(sluis_evaluator STATIC
  ${evaluator}/container/nest_relay.c ${evaluator}/oom_counter.c ${evaluator}/supervisor/fingerprint.c)
target_link_libraries(sluis_evaluator PUBLIC sluis_common Threads::Threads)
sluis_sanitize(sluis_evaluator)

# FOLDER/test_NAME.c is a program that tests the library sluis_FOLDER.
file(GLOB unit_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.c)
foreach(source ${unit_tests})
  get_filename_component(library ${source} DIRECTORY)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${library}_${name} ${source})
  target_link_libraries(${library}_${name} PRIVATE sluis_${library} PkgConfig::CMOCKA)
  if(library STREQUAL "policy")
    target_link_libraries(${library}_${name} PRIVATE sluis_registry)
  endif()
  add_test(NAME ${library}_${name} COMMAND ${library}_${name})
endforeach()
