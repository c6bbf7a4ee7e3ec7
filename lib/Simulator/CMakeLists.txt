tilec_library(TilecSimulator TilecFatbin TilecHardware TilecRaces TilecNumeric Threads::Threads m)
# Only for the shape of the driver table: the simulator calls nothing there.
target_include_directories(TilecSimulator PUBLIC ${PROJECT_SOURCE_DIR}/runtime/include)
