tilec_library(TilecExplain TilecAnalysis TilecInterpreter TilecRuntime
              TilecTarget)
