// Imports.h: hands the front end the modules, environment variables and the
// like that it asks for, and records what it got. What a compile reads is known
// only afterwards, so a cache entry carries this record as the rest of its key.
#ifndef TILEC_LIBRARY_IMPORTS_H
#define TILEC_LIBRARY_IMPORTS_H

#include "Request.h"

#include <pthread.h>

typedef struct {
  const Request *request;
  pthread_mutex_t lock;
  // For each look: a byte for its kind, the importer and the name, both
  // terminated, and a digest of the answer.
  Text record;
} Imports;

// Returns the request's input, with `imports` as its loader.
CompileInput startImports(Imports *imports, const Request *request);
void stopImports(Imports *imports);

// Whether each look of the record would get the same answer now.
bool importsAreUnchanged(const Request *request, const char *record,
                         size_t bytes);

#endif
