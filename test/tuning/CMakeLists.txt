add_executable(tuning-search-test Search.c)
target_link_libraries(tuning-search-test PRIVATE TilecTuning)
add_test(NAME tuning.search COMMAND tuning-search-test)
