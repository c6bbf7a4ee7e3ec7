// Key.h: the name of a request's result in the cache.
#ifndef TILEC_LIBRARY_KEY_H
#define TILEC_LIBRARY_KEY_H

#include "Digest.h"
#include "Request.h"

// Covers all that the result depends on, except the modules that are imported
// from disk. Returns false if this build of the library has no id.
bool keyOfRequest(const Request *request, Digest *key);

#endif
