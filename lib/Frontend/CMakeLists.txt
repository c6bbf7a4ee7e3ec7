tilec_library(TilecFrontend TilecDialect TilecIR TilecSupport)
target_include_directories(TilecFrontend PRIVATE .)
