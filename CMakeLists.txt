cmake_minimum_required(VERSION 3.22)
project(sluis VERSION 0.1.0 LANGUAGES C)

option(SLUIS_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(SLUIS_TESTS "Build the unit tests" ON)
option(SLUIS_FUZZ "Build the fuzz targets and nothing else; needs clang" OFF)

# Unoptimised, the fuzz targets build fastest.
if(NOT CMAKE_BUILD_TYPE AND NOT SLUIS_FUZZ)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
include(CheckPIESupported)
check_pie_supported()

add_compile_definitions(_GNU_SOURCE SLUIS_VERSION="${PROJECT_VERSION}")
add_compile_options(
  -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes -Wmissing-prototypes
  -fstack-protector-strong -fstack-clash-protection -fvisibility=hidden)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options(-fcf-protection)
endif()
if(NOT SLUIS_SANITIZE AND NOT SLUIS_FUZZ AND NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
  add_compile_options(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
endif()
add_link_options(-Wl,-z,relro,-z,now,-z,noexecstack)
include_directories(${PROJECT_SOURCE_DIR})

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(CJSON REQUIRED IMPORTED_TARGET libcjson)
pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libcrypto)
pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl>=7.81)
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(PQ REQUIRED IMPORTED_TARGET libpq)
pkg_check_modules(MARIADB REQUIRED IMPORTED_TARGET libmariadb>=3.3)
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)

if(SLUIS_FUZZ)
  enable_testing()
  add_subdirectory(tests/fuzz)
  return()
endif()

# The programs that `sluis` starts, and the Python runtime, lie here.
set(SLUIS_LIBEXEC ${PROJECT_BINARY_DIR}/libexec/sluis)

function(sluis_sanitize target)
  if(SLUIS_SANITIZE)
    target_compile_options(${target} PUBLIC
      -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -Og -g1)
    target_link_options(${target} PUBLIC -fsanitize=address,undefined)
  endif()
endfunction()

include(cmake/layers.cmake)
sluis_library(sluis_common common)
add_subdirectory(evaluator)
add_subdirectory(gateway)
sluis_check_layers(sluis)

# `sluis` finds the rest from its own place, so an installed tree can be moved but not rearranged.
include(GNUInstallDirs)
cmake_path(GET CMAKE_INSTALL_FULL_BINDIR PARENT_PATH above_programs)
cmake_path(APPEND above_programs libexec OUTPUT_VARIABLE needed_libexec)
if(NOT CMAKE_INSTALL_FULL_LIBEXECDIR STREQUAL needed_libexec)
  message(FATAL_ERROR "CMAKE_INSTALL_LIBEXECDIR must be the folder libexec beside CMAKE_INSTALL_BINDIR.")
endif()
set(installed_libexec ${CMAKE_INSTALL_LIBEXECDIR}/sluis)
install(TARGETS sluis sluis-guard)
install(TARGETS sluis-evaluator sluis-fork sluis-shim sluis-cells sluis-supervisor sluis-container sluis-sql
  sluis-sweeper sluis-stdio DESTINATION ${installed_libexec})
install(DIRECTORY ${SLUIS_LIBEXEC}/python DESTINATION ${installed_libexec}
  FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
install(FILES packaging/sluis.1 packaging/sluis-guard.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES packaging/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
  RENAME sluis)
install(FILES policies/policy.schema.json images/requirements.txt DESTINATION ${CMAKE_INSTALL_DATADIR}/sluis)
install(FILES CHANGELOG.md README.md SECURITY.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

# sluis_install_naming(TEMPLATE DESTINATION PROGRAM): @PROGRAM@ becomes that program's absolute path.
# It is filled in while installing, since `cmake --install --prefix` can still change it.
function(sluis_install_naming template destination program)
  install(CODE "
    set(destination [[${destination}]])
    set(PROGRAM [[${program}]])
    get_filename_component(prefix \"\${CMAKE_INSTALL_PREFIX}/\" ABSOLUTE)
    cmake_path(ABSOLUTE_PATH destination BASE_DIRECTORY \"\${prefix}\")
    cmake_path(ABSOLUTE_PATH PROGRAM BASE_DIRECTORY \"\${prefix}\")
    message(STATUS \"Installing: \$ENV{DESTDIR}\${destination}\")
    configure_file([[${PROJECT_SOURCE_DIR}/${template}]] \"\$ENV{DESTDIR}\${destination}\"
      @ONLY NO_SOURCE_PERMISSIONS)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${destination}\")")
endfunction()
sluis_install_naming(packaging/sluis.service.in lib/systemd/system/sluis.service ${CMAKE_INSTALL_BINDIR}/sluis)
sluis_install_naming(evaluator/apparmor.profile ${CMAKE_INSTALL_DATADIR}/sluis/apparmor.profile
  ${installed_libexec}/sluis-evaluator)

if(SLUIS_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
  add_subdirectory(tests/fuzz)
endif()
