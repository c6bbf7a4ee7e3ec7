// Launcher.c: the main function of the command that the build names.
#include "Mains.h"

int main(int argc, char **argv) { return TILEC_MAIN(argc, argv); }
