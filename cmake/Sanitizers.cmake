# RADDLE_SANITIZE=address is for AddressSanitizer, UndefinedBehaviorSanitizer and libFuzzer together.

set(RADDLE_SANITIZE "" CACHE STRING "Build with sanitizers: address or thread")

if(RADDLE_SANITIZE STREQUAL address)
  set(sanitizers -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all)
elseif(RADDLE_SANITIZE STREQUAL thread)
  set(sanitizers -fsanitize=thread)
elseif(RADDLE_SANITIZE)
  message(FATAL_ERROR "RADDLE_SANITIZE is '${RADDLE_SANITIZE}'; use address or thread")
endif()

if(RADDLE_SANITIZE)
  add_compile_options(${sanitizers} -gline-tables-only)
  add_link_options(${sanitizers})
endif()

# A library that is complete by itself. A sanitizer's functions are in the program that loads it.
function(raddle_forbid_undefined target)
  if(NOT RADDLE_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
endfunction()
