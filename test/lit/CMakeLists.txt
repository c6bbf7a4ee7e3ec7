# `lit build/test/lit` finds the tests, and the tools, through this file.
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
