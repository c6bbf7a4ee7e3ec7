tilec_library(TilecEmit TilecSupport TilecRuntime)
# For ModuleFormat.h, which the reader and the writer share.
target_include_directories(TilecEmit PRIVATE ${PROJECT_SOURCE_DIR}/runtime/src)
