// Modules.h: finds the files of the modules that source imports.
#ifndef TILEC_PIPELINE_MODULES_H
#define TILEC_PIPELINE_MODULES_H

#include "tilec/Frontend/Frontend.h"

// Looks beside the importer, then for Python in each folder above it that a
// package's name could start from, then in the `Strings` that `data` points to.
//
// Python's name "a.*" gives the folder of the package, and as its source a line
// for each module in it. The line of a folder ends in a dot.
ModuleLoader loadModuleFile;

#endif
