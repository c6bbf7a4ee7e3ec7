// FactRules.h: the rules in Facts.c, which PropagateFacts.c applies.
#ifndef TILEC_ANALYSIS_FACT_RULES_H
#define TILEC_ANALYSIS_FACT_RULES_H

#include "tilec/Analysis/Facts.h"

__extension__ typedef __int128 Wide;

// The greatest power of two that divides the value, up to a limit.
int64_t factDivisorOf(int64_t value);
// What holds for any value of the type.
Fact unknownFact(MlirType type);
// What holds for a value that may be either.
Fact joinFacts(Fact a, Fact b);
void setFactRange(Fact *fact, Wide low, Wide high);

Fact inferResult(const Facts *facts, MlirOperation op);
Fact withHints(Fact fact, MlirOperation op);

#endif
