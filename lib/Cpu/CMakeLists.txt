tilec_library(TilecCpu TilecConversion)
# For Instructions.h, Variants.h, and CpuImage.h, which says how an entry is called.
target_include_directories(TilecCpu PRIVATE . ../Conversion ../Transforms
                           ${PROJECT_SOURCE_DIR}/runtime/src)
