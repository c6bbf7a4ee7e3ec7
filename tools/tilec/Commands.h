// Commands.h: what `tilec` can do. Each reports why it returns false.
#ifndef TILEC_TOOL_COMMANDS_H
#define TILEC_TOOL_COMMANDS_H

#include "CommandLine.h"

// A `check` function finds bad usage that the parser cannot.
bool checkCompileUsage(const CommandLine *line);
bool compileCommand(Arena *arena, const CommandLine *line);

bool checkRunUsage(const CommandLine *line);
bool runCommand(Arena *arena, const CommandLine *line);

bool checkTuneUsage(const CommandLine *line);
bool tuneCommand(Arena *arena, const CommandLine *line);

bool checkExplainUsage(const CommandLine *line);
bool explainCommand(Arena *arena, const CommandLine *line);

bool checkDoctorUsage(const CommandLine *line);
bool doctorCommand(Arena *arena, const CommandLine *line);

#endif
