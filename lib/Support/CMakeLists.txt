tilec_library(TilecSupport m)
