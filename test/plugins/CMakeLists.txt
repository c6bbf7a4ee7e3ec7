# The pass of version 0.1.0's tutorial, unchanged. Passes.def gave it its prototype.
tilec_add_pass_plugin(first-tutorial Reciprocal.c Line.c)
target_compile_options(first-tutorial PRIVATE -Wno-missing-prototypes)
