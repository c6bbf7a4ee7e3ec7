// Plugin.h: what a pass includes when it is built outside tilec.
//
//   static bool useReciprocals(Pass *pass, MlirOperation kernel) { ... }
//
//   TILEC_PLUGIN({useReciprocals, "tile-reciprocal", OnKernels, "Divide once",
//                 .after = "tile-simplify"});
//
// A plugin may call whatever the headers that are installed with this one
// declare, MLIR's too. It links with nothing: the command that loads it has
// them all.
#ifndef TILEC_PLUGIN_H
#define TILEC_PLUGIN_H

#include "tilec/PluginExports.h"
#include "tilec/Transforms/Passes.h"

// Lists the plugin's passes, each as a PassInfo. Use it once, in one file.
#define TILEC_PLUGIN(...)                                                      \
  static const PassInfo tilecPluginPasses[] = {__VA_ARGS__};                   \
  __attribute__((visibility("default"))) const PassPlugin tilecPassPlugin = {  \
      TILEC_PLUGIN_VERSION, tilecPluginPasses, COUNT_OF(tilecPluginPasses)}

#endif
