// Check.h: the interpreter as --check runs it.
#ifndef TILEC_TOOL_CHECK_H
#define TILEC_TOOL_CHECK_H

#include "Reference.h"

// Does what interpretCall does, but fails on a race between programs. With
// `isSerial`, every run names the same race. It gives a line of notes for each
// output that is not wholly written.
bool interpretAndCheck(Reference *reference, Call *call, Snapshot snapshot,
                       bool isSerial, const char **notes);

#endif
