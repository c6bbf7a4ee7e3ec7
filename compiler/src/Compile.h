// Compile.h: a request's code, from the cache or from the compiler.
#ifndef TILEC_LIBRARY_COMPILE_H
#define TILEC_LIBRARY_COMPILE_H

#include "Request.h"

// The caller frees *code with tilecCodeFree.
TilecStatus obtainCode(Session *session, const Request *request,
                       TilecCode **code);

#endif
