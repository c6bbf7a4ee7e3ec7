#include "Graph.h"

#include "../Report.h"
#include "tilec_driver.h"

#include <dlfcn.h>
#include <string.h>

static bool find(void *library, const char *name, void *function) {
  void *address = dlsym(library, name);
  memcpy(function, (const void *)&address, sizeof(address));
  return address || reportError("the CUDA driver has no %s", name);
}

static bool enterPrimaryContext(void) {
  const TilecDriver *driver;
  TilecCuDevice device;
  TilecCuContext context;
  return reportStatus(tilecGetDriver(&driver)) &&
         (!(driver->deviceGet(&device, 0) ||
            driver->devicePrimaryCtxRetain(&context, device) ||
            driver->ctxPushCurrent(context)) ||
          reportError("cannot enter the GPU's context"));
}

bool openGraphApi(GraphApi *api) {
  void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
  if (!cuda)
    return reportError("cannot open the CUDA driver: %s", dlerror());
  return find(cuda, "cuStreamBeginCapture_v2", (void *)&api->beginCapture) &&
         find(cuda, "cuStreamEndCapture", (void *)&api->endCapture) &&
         find(cuda, "cuGraphInstantiateWithFlags", (void *)&api->instantiate) &&
         find(cuda, "cuGraphLaunch", (void *)&api->launch) &&
         find(cuda, "cuGraphDestroy", (void *)&api->destroy) &&
         find(cuda, "cuGraphExecDestroy", (void *)&api->destroyExec) &&
         enterPrimaryContext();
}
