#include "tilec/IR/Diagnostics.h"

#include "tilec/IR/Context.h"

#include <string.h>

static void emit(MlirLocation location, const char *format, va_list arguments) {
  Text message = {0};
  textFormatList(&message, format, arguments);
  mlirEmitError(location, textString(&message));
  textFree(&message);
}

bool errorAt(MlirLocation location, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  emit(location, format, arguments);
  va_end(arguments);
  return false;
}

bool opError(MlirOperation op, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  emit(mlirOperationGetLocation(op), format, arguments);
  va_end(arguments);
  return false;
}

static SourcePlace placeOfFused(MlirLocation location) {
  Arena arena = {0};
  unsigned count = mlirLocationFusedGetNumLocations(location);
  MlirLocation *parts = ARENA_ARRAY(&arena, MlirLocation, count);
  mlirLocationFusedGetLocations(location, parts);
  SourcePlace place = {0};
  for (unsigned i = 0; i < count && !place.file; i++)
    place = placeOf(parts[i]);
  arenaFree(&arena);
  return place;
}

SourcePlace placeOf(MlirLocation location) {
  if (mlirLocationIsACallSite(location))
    return placeOf(mlirLocationCallSiteGetCallee(location));
  if (mlirLocationIsAName(location))
    return placeOf(mlirLocationNameGetChildLoc(location));
  if (mlirLocationIsAFused(location))
    return placeOfFused(location);
  if (!mlirLocationIsAFileLineColRange(location))
    return (SourcePlace){0};
  return (SourcePlace){
      mlirIdentifierStr(mlirLocationFileLineColRangeGetFilename(location)).data,
      mlirLocationFileLineColRangeGetStartLine(location),
      mlirLocationFileLineColRangeGetStartColumn(location)};
}

static bool isLineEnd(char c) { return c == '\n' || c == '\r'; }
static bool continuesCharacter(char c) { return (c & 0xC0) == 0x80; }

MlirStringRef sourceLine(const DiagnosticLog *log, int line) {
  const char *start = log->source, *end = start + log->sourceLength;
  if (log->sourceLength >= 3 && memcmp(start, "\xEF\xBB\xBF", 3) == 0)
    start += 3;
  for (int number = 1;; number++) {
    const char *stop = start;
    while (stop < end && !isLineEnd(*stop))
      stop++;
    if (number == line)
      return (MlirStringRef){start, stop - start};
    if (stop == end)
      return (MlirStringRef){0};
    start = stop + 1 + (stop + 1 < end && stop[0] == '\r' && stop[1] == '\n');
  }
}

void showSource(const DiagnosticLog *log, SourcePlace place) {
  enum { Margin = 100 };
  if (!log->source || !log->fileName || !place.file || place.column < 1 ||
      strcmp(place.file, log->fileName) != 0)
    return;
  MlirStringRef line = sourceLine(log, place.line);
  size_t caret = place.column - 1;
  if (!line.length || caret > line.length)
    return;
  size_t first = caret > Margin ? caret - Margin : 0;
  while (first < caret && continuesCharacter(line.data[first]))
    first++;
  for (size_t i = first; i < line.length; i++) {
    char c = line.data[i];
    if (i > caret + Margin && !continuesCharacter(c))
      break;
    bool isControl = (unsigned char)c < ' ' && c != '\t';
    textAppend(log->messages, isControl ? " " : &c, 1);
  }
  textAppend(log->messages, "\n", 1);
  for (size_t i = first; i < caret; i++)
    if (!continuesCharacter(line.data[i]))
      textAppend(log->messages, line.data[i] == '\t' ? "\t" : " ", 1);
  textAppend(log->messages, "^\n", 2);
}

static void showMessage(const DiagnosticLog *log, MlirLocation location,
                        const char *severity, const char *message) {
  SourcePlace place = placeOf(location);
  if (place.file && place.line)
    textFormat(log->messages, "%s:%d:%d: ", place.file, place.line,
               place.column);
  else if (log->fileName)
    textFormat(log->messages, "%s: ", log->fileName);
  textFormat(log->messages, "%s: %s\n", severity, message);
  showSource(log, place);
}

static MlirLogicalResult showDiagnostic(MlirDiagnostic diagnostic, void *log) {
  static const char *const severities[] = {"error", "warning", "note",
                                           "remark"};
  enum { MaxCallers = 8 };
  Text message = {0};
  mlirDiagnosticPrint(diagnostic, appendToText, &message);
  MlirLocation location = mlirDiagnosticGetLocation(diagnostic);
  showMessage(log, location, severities[mlirDiagnosticGetSeverity(diagnostic)],
              textString(&message));
  textFree(&message);
  for (int i = 0; i < MaxCallers && mlirLocationIsACallSite(location); i++) {
    location = mlirLocationCallSiteGetCaller(location);
    showMessage(log, location, "note", "called from here");
  }
  return mlirLogicalResultSuccess();
}

MlirDiagnosticHandlerID attachDiagnosticLog(MlirContext context,
                                            DiagnosticLog *log) {
  return mlirContextAttachDiagnosticHandler(context, showDiagnostic, log, NULL);
}
