if(RADDLE_BUILD_COMPILER)
  configure_file(lit/lit.site.cfg.py.in lit/lit.site.cfg.py @ONLY)
  add_subdirectory(unit/compiler)
endif()
