tilec_library(TilecCpu TilecConversion)
# For Instructions.h, and for CpuImage.h, which says how an entry is called.
target_include_directories(TilecCpu PRIVATE . ../Conversion ${PROJECT_SOURCE_DIR}/runtime/src)
