# Run at install time: copies the programs and the libraries that they need into the package.
cmake_policy(VERSION 3.25)
set(package $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/kjit)

# A copy under its own name, since a wheel holds no links, that looks for libraries in lib/ only.
function(carry file directory)
  cmake_path(GET file FILENAME name)
  set(copy ${package}/${directory}/${name})
  file(MAKE_DIRECTORY ${package}/${directory})
  file(COPY_FILE ${file} ${copy})
  file(CHMOD ${copy} PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  execute_process(COMMAND ${strip} --strip-debug ${copy} COMMAND_ERROR_IS_FATAL ANY)
  file(READ_ELF ${copy} RPATH old_rpath RUNPATH old_runpath)
  string(LENGTH "${old_rpath}${old_runpath}" room)
  if(room GREATER_EQUAL 14)
    file(RPATH_SET FILE ${copy} NEW_RPATH "$ORIGIN/../lib")
  endif()
endfunction()

file(GET_RUNTIME_DEPENDENCIES
  EXECUTABLES ${executable} ${ninja}
  PRE_EXCLUDE_REGEXES "^(ld-|lib(c|m|dl|rt|pthread|gcc_s)\\.so)"
  RESOLVED_DEPENDENCIES_VAR needed
  CONFLICTING_DEPENDENCIES_PREFIX twice)
foreach(name IN LISTS twice_FILENAMES)
  list(GET twice_${name} 0 first)
  list(APPEND needed ${first})
endforeach()

carry(${executable} bin)
carry(${ninja} bin)
foreach(file IN LISTS needed library)
  carry(${file} lib)
endforeach()
