tilec_library(TilecHardware TilecSupport Threads::Threads)
