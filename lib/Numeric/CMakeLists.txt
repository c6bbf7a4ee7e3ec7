tilec_library(TilecNumeric m)
