add_executable(frontend-test Tuning.c)
target_link_libraries(frontend-test PRIVATE TilecFrontend)
add_test(NAME frontend.tuning COMMAND frontend-test)
