#include "Capture.h"

#include "../Report.h"

#include <dlfcn.h>
#include <string.h>

static bool find(void *library, const char *name, void *function) {
  void *address = dlsym(library, name);
  memcpy(function, (const void *)&address, sizeof(address));
  return address || reportError("the CUDA driver has no %s", name);
}

static bool enterPrimaryContext(const TilecDriver *driver) {
  TilecCuDevice device;
  TilecCuContext context;
  return !(driver->deviceGet(&device, 0) ||
           driver->devicePrimaryCtxRetain(&context, device) ||
           driver->ctxPushCurrent(context)) ||
         reportError("cannot enter the GPU's context");
}

bool openCapture(Capture *capture) {
  void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
  if (!cuda)
    return reportError("cannot open the CUDA driver: %s", dlerror());
  return find(cuda, "cuStreamBeginCapture_v2", (void *)&capture->begin) &&
         find(cuda, "cuStreamEndCapture", (void *)&capture->end) &&
         reportStatus(tilecGetDriver(&capture->driver)) &&
         enterPrimaryContext(capture->driver);
}
