tilec_library(TilecCompiler TilecConversion TilecEmit TilecFrontend TilecInterpreter
              TilecRuntime TilecTarget TilecTuning)
