tilec_library(TilecTarget TilecIR)
