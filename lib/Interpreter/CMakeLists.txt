tilec_library(TilecInterpreter TilecDialect TilecNumeric Threads::Threads)
