# These run inside the sandbox, statically or within Python, where AddressSanitizer's runtime can't.
# A sanitized build traps on undefined behaviour in them instead.
if(SLUIS_SANITIZE)
  add_compile_options(-fsanitize=undefined -fsanitize-undefined-trap-on-error)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${SLUIS_LIBEXEC})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${SLUIS_LIBEXEC})

file(GLOB common_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/common/*.c)
add_library(sluis_confinement STATIC ${common_sources} handover.c interpreter.c job_paths.c namespaces.c
  oom_counter.c)
add_library(sluis_syscall_table STATIC syscall_table.c)
set_property(TARGET sluis_syscall_table PROPERTY SLUIS_FOLDER evaluator)

add_executable(sluis-evaluator launcher/main.c launcher/root.c launcher/tree_copy.c filter.c generated.c)
target_link_libraries(sluis-evaluator PRIVATE sluis_confinement sluis_syscall_table PkgConfig::SECCOMP)

# Loaded into whichever Python the policy names, so it needs libc alone.
add_library(sluis-fork MODULE fork/server.c fork/confine.c fork/holes.c fork/mounts.c)
target_link_libraries(sluis-fork PRIVATE sluis_confinement)
add_library(sluis-shim MODULE shim/proc_files.c shim/retry.c)
add_library(sluis-cells MODULE cells/arrays.c cells/rows.c cells/shapes.c cells/stored.c)

# Static, since they are executed once for every run, and must work in any image.
file(GLOB supervisor_sources CONFIGURE_DEPENDS supervisor/*.c mediator/*.c)
add_executable(sluis-supervisor ${supervisor_sources})
target_link_libraries(sluis-supervisor PRIVATE sluis_confinement)
file(GLOB container_sources CONFIGURE_DEPENDS container/*.c)
add_executable(sluis-container ${container_sources} filter.c generated.c)
target_link_libraries(sluis-container PRIVATE sluis_confinement sluis_syscall_table ${SECCOMP_STATIC_LIBRARIES})
# CMake would add -pie or -no-pie, and either undoes -static-pie.
set(CMAKE_C_LINK_OPTIONS_NO_PIE "")
foreach(program sluis-supervisor sluis-container)
  set_target_properties(${program} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${program} PRIVATE -fPIE)
  target_link_options(${program} PRIVATE -static-pie)
endforeach()

file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS runtime/sluis/*.py)
# File by file, since copying the folder would bring along the bytecode that tests leave in it.
foreach(source IN LISTS runtime_sources)
  file(RELATIVE_PATH name ${CMAKE_CURRENT_SOURCE_DIR}/runtime ${source})
  list(APPEND copy_runtime COMMAND ${CMAKE_COMMAND} -E copy ${source} ${SLUIS_LIBEXEC}/python/${name})
endforeach()
add_custom_command(
  OUTPUT runtime.stamp
  DEPENDS ${runtime_sources}
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${SLUIS_LIBEXEC}/python
  ${copy_runtime}
  COMMAND ${CMAKE_COMMAND} -E touch runtime.stamp
  COMMENT "Copying the Python runtime")
add_custom_target(sluis_runtime DEPENDS runtime.stamp)
add_dependencies(sluis-evaluator sluis-fork sluis-shim sluis-cells sluis-supervisor sluis-container sluis_runtime)
