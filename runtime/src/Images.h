// Images.h: which of a module's images a device runs.
#ifndef TILEC_RUNTIME_IMAGES_H
#define TILEC_RUNTIME_IMAGES_H

#include "Module.h"

typedef struct {
  const TilecModule *module;
  TilecDeviceInfo device; // Within the limits of TILEC_TARGET.
  int mostClusterBlocks;
  const char *forced; // TILEC_TARGET, if it applies to this kind of device.
  uint64_t tried;     // A bit for each image.
} ImageChoice;

COLD ImageChoice startChoice(const TilecModule *module,
                             const TilecDeviceInfo *device)
    PRIVATE(startChoice);
// The best image that has not been given yet; or null.
COLD const Image *nextImage(ImageChoice *choice) PRIVATE(nextImage);
// Each explains why there is no image left: none suited the device, or its
// driver refused them all.
COLD TilecStatus failForNoImage(const ImageChoice *choice)
    PRIVATE(failForNoImage);
COLD void appendNeededDriver(const ImageChoice *choice)
    PRIVATE(appendNeededDriver);

#endif
