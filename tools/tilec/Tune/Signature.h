// Signature.h: hashes that tell whether two builds would do the same thing.
//
// Many switches change only variants that a given call does not take, so builds
// are compared by the variant that runs.
#ifndef TILEC_TOOL_SIGNATURE_H
#define TILEC_TOOL_SIGNATURE_H

#include <stdint.h>

enum { MaxSignedVariants = 64 };

typedef struct {
  uint64_t interface; // The kernel's parameters and assertions.
  struct {
    uint64_t name, code;
  } variants[MaxSignedVariants];
  int variantCount;
} Signature;

// Of one kernel's launch description and PTX.
Signature signBuild(const char *description, const char *ptx);

// 0 if the signature has no room for that variant.
uint64_t codeOfVariant(const Signature *signature, const char *variant);

#endif
