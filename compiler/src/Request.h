// Request.h: a caller's sources and options, checked and sorted.
#ifndef TILEC_LIBRARY_REQUEST_H
#define TILEC_LIBRARY_REQUEST_H

#include "Entry.h"
#include "tilec/Pipeline/Compiler.h"

// As the caller gave them.
typedef struct {
  size_t sourceCount;
  const TilecSource *sources;
  size_t optionCount;
  const TilecOption *options;
} Arguments;

typedef enum { ForCode = 1, ForHost = 2 } Purpose;

typedef enum {
  OutputModule,
  OutputCubin,
  OutputPtx,
  OutputLlvmIr,
  OutputTileIr,
  OutputInterface,
  OutputHints,
  OutputPtxModule
} OutputKind;

typedef struct {
  const char *name;
  ModuleSource source;
} GivenModule;

typedef struct {
  CompileInput input; // With no module loader; see Imports.h.
  VEC(GivenModule) modules;
  VEC(TilecOption) keyedOptions; // Those that may change the result.
  OutputKind output;
  Strings targets, importFolders;
  bool importsOnlyGiven; // No module is looked for on disk.
  const char *tuning;
  const char *cacheFolder; // Null if there is no cache.
  uint64_t cacheBytes;
  bool isSimulated;
  uint64_t seed;
} Request;

// The request refers to the caller's strings and to the session's arena.
TilecStatus readRequest(Session *session, const Arguments *arguments,
                        Purpose purpose, Request *request);

#endif
