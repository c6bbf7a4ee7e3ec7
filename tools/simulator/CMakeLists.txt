# libtilec-simulator.so, which the runtime loads for TILEC_DEVICE=sim.
add_library(TilecSimulatorLibrary SHARED Open.c)
target_link_libraries(TilecSimulatorLibrary PRIVATE TilecSimulator)
target_link_options(TilecSimulatorLibrary PRIVATE LINKER:--exclude-libs=ALL LINKER:--gc-sections)
set_target_properties(TilecSimulatorLibrary PROPERTIES OUTPUT_NAME tilec-simulator SOVERSION 0)
