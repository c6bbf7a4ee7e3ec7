tilec_library(TilecPipeline TilecConversion TilecEmit TilecFrontend TilecFusion
              TilecInterpreter TilecRuntime TilecTarget TilecTuning)
