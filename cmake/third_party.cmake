# Functions for install time, about other projects' files that a package carries.
cmake_policy(VERSION 3.21)

# Installs the notice of each Debian package that owns one of the files, as DESTINATION/PACKAGE.txt.
function(install_notices destination)
  if(NOT ARGN)
    return()
  endif()
  set(patterns)
  foreach(path ${ARGN})
    file(REAL_PATH ${path} path)
    string(REGEX REPLACE "^/usr/" "*/" pattern ${path})  # dpkg may know /usr/lib as /lib.
    list(APPEND patterns ${pattern})
  endforeach()
  execute_process(COMMAND dpkg-query --search ${patterns} OUTPUT_VARIABLE owners RESULT_VARIABLE failed ERROR_QUIET)
  string(REGEX REPLACE ":[^\n]*\n" ";" packages "${owners}")
  list(REMOVE_DUPLICATES packages)
  foreach(package ${packages})
    file(REAL_PATH /usr/share/doc/${package}/copyright notice)
    if(EXISTS ${notice})
      file(INSTALL ${notice} DESTINATION ${destination} RENAME ${package}.txt)
    else()
      set(failed TRUE)
    endif()
  endforeach()
  if(failed)
    message(WARNING "Not every library's licence was found. Before you pass this build on, add those that NOTICE.md "
                    "lists to ${destination}")
  endif()
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} PARENT_SCOPE)
endfunction()

# Installs the shared libraries that `program` loads, apart from those that every system has, with their notices.
function(install_loaded_libraries program destination notices_destination)
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program} RESOLVED_DEPENDENCIES_VAR libraries
       PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|z|zstd|tegula|LLVM[^.]*)\\.so")
  foreach(library ${libraries})
    cmake_path(GET library FILENAME name)
    file(REAL_PATH ${library} library)  # A wheel cannot hold links.
    file(INSTALL ${library} DESTINATION ${destination} RENAME ${name})
  endforeach()
  install_notices(${notices_destination} ${libraries})
endfunction()
