#include "tilec/Plugins/Loader.h"

#include "tilec/Pipeline/Pipeline.h"
#include "tilec/Transforms/Passes.h"

#include <dlfcn.h>
#include <string.h>

// What Exports.cmake gave this build's plugins as TILEC_PLUGIN_VERSION.
extern const char pluginVersion[];

static const char symbol[] = "tilecPassPlugin";

// The loader's message starts with the file's name, which the caller has given.
static bool reportLoadError(const char *file, Text *error) {
  static const char missing[] = "undefined symbol: ";
  const char *message = dlerror();
  if (!strncmp(message, file, strlen(file)))
    message += strlen(file) + strlen(": ");
  if (strncmp(message, missing, strlen(missing)) != 0)
    textFormat(error, "%s", message);
  else
    textFormat(error,
               "it uses '%s', which this tilec, %s, does not provide; check "
               "the name, and build it again with tilec_add_pass_plugin()",
               message + strlen(missing), pluginVersion);
  return false;
}

// A plugin for another version may name functions that this one lacks, so its
// version is read before any of them is looked up.
static bool checkVersion(const char *file, Text *error) {
  void *library = dlopen(file, RTLD_LAZY);
  if (!library)
    return reportLoadError(file, error);
  const PassPlugin *plugin = dlsym(library, symbol);
  bool ok = plugin && !strcmp(plugin->version, pluginVersion);
  if (!plugin)
    textFormat(error, "it is no plugin for tilec: it has no TILEC_PLUGIN(...)");
  else if (!ok)
    textFormat(error,
               "it was built for tilec %s, and this is tilec %s; build it "
               "again with this tilec's headers",
               plugin->version, pluginVersion);
  dlclose(library);
  return ok;
}

static bool addPasses(const char *file, Text *error) {
  // Its passes stay registered, so it is never closed.
  void *library = dlopen(file, RTLD_NOW);
  if (!library)
    return reportLoadError(file, error);
  const PassPlugin *plugin = dlsym(library, symbol);
  for (intptr_t i = 0; i < plugin->passCount; i++)
    if (!addPass(&plugin->passes[i], error))
      return false;
  return true;
}

bool loadPassPlugin(const char *path, Text *error) {
  // With no slash, dlopen would search the system's folders, and not this one.
  Text file = {0}, cause = {0};
  textFormat(&file, "%s%s", strchr(path, '/') ? "" : "./", path);
  bool ok = checkVersion(file.data, &cause) && addPasses(file.data, &cause);
  if (!ok)
    textFormat(error, "cannot load the plugin '%s': %s", path, cause.data);
  textFree(&file);
  textFree(&cause);
  return ok;
}
