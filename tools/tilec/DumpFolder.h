// DumpFolder.h: the files of one target's dump.
//
// ROOT/.TARGET.checksums lists those that tilec wrote in ROOT/TARGET, so that
// the next dump removes them and nothing of the user's.
#ifndef TILEC_TOOL_DUMP_FOLDER_H
#define TILEC_TOOL_DUMP_FOLDER_H

#include "tilec/Support/Text.h"

#include <stdbool.h>

typedef struct {
  Arena *arena;
  const char *path, *listPath;
  const char *list; // A heading, then "CHECKSUM NAME" for each file.
  int count;
} DumpFolder;

// Makes the folder, and removes an earlier dump, whose files may be numbered
// otherwise. If one of those is edited or is a source, it fails and removes
// none.
bool openDumpFolder(Arena *arena, const char *root, const char *target,
                    DumpFolder *folder, Text *error);

// Writes NN-NAME, with the next number.
bool writeDumpFile(DumpFolder *folder, const char *name, const Text *contents,
                   Text *error);

#endif
