// tilec-opt: runs passes on IR, with mlir-opt's flags.

#include "../Mains.h"
#include "Outputs.h"
#include "tilec/Bindings/PassManager.h"
#include "tilec/Pipeline/Pipeline.h"
#include "tilec/Plugins/Loader.h"

#include <stdio.h>
#include <string.h>

// If argv[*i] is --load-pass-plugin, steps over its file and returns that.
static const char *pluginAt(char **argv, int *i) {
  static const char option[] = "-load-pass-plugin";
  const char *word = argv[*i] + !strncmp(argv[*i], "--", 2);
  if (strncmp(word, option, strlen(option)) != 0)
    return NULL;
  word += strlen(option);
  if (*word == '=')
    return word + 1;
  return !*word && argv[*i + 1] ? argv[++*i] : NULL;
}

int tilecOptMain(int argc, char **argv) {
  const char *clash = findOutputThatIsInput(argc, argv);
  if (clash) {
    fprintf(
        stderr,
        "tilec-opt: error: '%s' is an input, so it cannot be an output too\n",
        clash);
    return 2;
  }
  registerPasses();
  // MLIR would load a plugin as one in C++, and too late to make flags of its
  // passes, so it is not shown that option.
  int kept = 1;
  for (int i = 1; i < argc; i++) {
    const char *plugin = pluginAt(argv, &i);
    Text error = {0};
    if (!plugin) {
      argv[kept++] = argv[i];
    } else if (!loadPassPlugin(plugin, &error)) {
      fprintf(stderr, "tilec-opt: error: %s\n", error.data);
      textFree(&error);
      return 1;
    }
  }
  argv[kept] = NULL;
  return runMlirOpt(kept, argv);
}
