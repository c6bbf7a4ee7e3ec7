# The bindings forward verifiers to TilecDialect, so the two always link together.
tilec_library(TilecIR TilecBindings TilecDialect TilecSupport)
