tilec_library(TilecTuning TilecSupport m)
