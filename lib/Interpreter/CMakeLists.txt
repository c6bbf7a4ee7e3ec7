tilec_library(TilecInterpreter TilecDialect TilecNumeric TilecRaces Threads::Threads)
