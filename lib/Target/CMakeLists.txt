tilec_library(TilecTarget TilecIR)
# For CpuImage.h, which the loader and the linker share.
target_include_directories(TilecTarget PRIVATE ${PROJECT_SOURCE_DIR}/runtime/src)
