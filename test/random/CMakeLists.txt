add_executable(run-image runner/RunImage.c)
target_link_libraries(run-image TilecRuntime)
aarch64_program(run-image run-image)
