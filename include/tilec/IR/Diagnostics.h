// Diagnostics.h: reporting errors through MLIR, and showing them to a person.
#ifndef TILEC_IR_DIAGNOSTICS_H
#define TILEC_IR_DIAGNOSTICS_H

#include "mlir-c/Diagnostics.h"
#include "tilec/Support/Text.h"

// Both return false, so that a check can end in `|| errorAt(...)`.
bool errorAt(MlirLocation location, const char *format, ...) PRINTF_LIKE(2);
bool opError(MlirOperation op, const char *format, ...) PRINTF_LIKE(2);

typedef struct {
  const char *file;
  int line, column;
} SourcePlace;

// The innermost place in a file that a location names; `file` is null if none.
SourcePlace placeOf(MlirLocation location);

// Turns a context's diagnostics into `file:line:col: error: ...`, each with
// its source line and a caret, and a note for each call that led there.
// Columns count bytes from 1, after any byte order mark.
typedef struct {
  const char *fileName; // The file that `source` holds.
  const char *source;
  size_t sourceLength;
  Text *messages;
} DiagnosticLog;

// A line without its ending; `data` is null if the source has no such line.
MlirStringRef sourceLine(const DiagnosticLog *log, int line);

// Appends the place's line and a caret, if the place is in the log's file.
void showSource(const DiagnosticLog *log, SourcePlace place);

// The log must outlive the context, or be detached from it.
MlirDiagnosticHandlerID attachDiagnosticLog(MlirContext context,
                                            DiagnosticLog *log);

#endif
