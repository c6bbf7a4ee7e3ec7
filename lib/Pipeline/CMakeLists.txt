tilec_library(TilecPipeline TilecCpu TilecEmit TilecFrontend TilecFusion
              TilecInterpreter TilecRuntime TilecTarget TilecTuning)
