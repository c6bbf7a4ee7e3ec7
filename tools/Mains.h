// Mains.h: each command's main function, under a name that a library can hold.
#ifndef TILEC_TOOLS_MAINS_H
#define TILEC_TOOLS_MAINS_H

int tilecCommandMain(int argc, char **argv);
int tilecOptMain(int argc, char **argv);

#endif
