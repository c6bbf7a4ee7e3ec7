tilec_library(TilecDialect TilecIR)
