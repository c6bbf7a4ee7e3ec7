tilec_library(TilecCompiler TilecConversion TilecEmit TilecFrontend TilecFusion
              TilecInterpreter TilecRuntime TilecTarget TilecTuning)
