# Static, so that packages and wheels need no more of the system.
find_library(TILEC_LZ4 liblz4.a REQUIRED)
tilec_library(TilecFatbin TilecSupport ${TILEC_LZ4})
