tilec_library(TilecExplain TilecAnalysis TilecFrontend TilecInterpreter
              TilecRuntime TilecTarget)
