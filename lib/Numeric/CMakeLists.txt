tilec_library(TilecNumeric Threads::Threads m)
