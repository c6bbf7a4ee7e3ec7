// Outputs.h: keeps tilec-opt from writing over what it reads.
#ifndef TILEC_OPT_OUTPUTS_H
#define TILEC_OPT_OUTPUTS_H

// An output that the command line also names as something else, or that is the
// standard input; or null. MLIR's driver would empty it, and delete it on
// failure.
const char *findOutputThatIsInput(int argc, char **argv);

#endif
