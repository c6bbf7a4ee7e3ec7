tilec_library(TilecPipeline TilecCpu TilecEmit TilecFatbin TilecFrontend TilecFusion
              TilecInterpreter TilecRuntime TilecTarget TilecTuning)
