tilec_library(TilecAnalysis TilecIR)
