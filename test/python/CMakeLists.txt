# The simulator as a driver that Python can install, to take the GPU's path with no GPU.
add_library(python-test-driver MODULE Driver.c)
target_link_libraries(python-test-driver TilecSimulator)
