add_executable(races-test Traces.c)
target_link_libraries(races-test TilecRaces)
add_test(NAME races.traces COMMAND races-test)
