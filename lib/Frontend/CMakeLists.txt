tilec_library(TilecFrontend TilecDialect TilecIR TilecSupport)
target_include_directories(TilecFrontend PRIVATE .)

# Python/Libraries.c includes each model of a library, as its name and its bytes.
file(GLOB models CONFIGURE_DEPENDS Python/Models/*.py)
tilec_embed(TilecFrontend Models.inc ${models})

# So does TileImports.c, with the library of kernels.
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/library/*.tile)
tilec_embed(TilecFrontend Library.inc ${kernels})
