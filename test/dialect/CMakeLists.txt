add_executable(layout-test Layouts.c)
target_link_libraries(layout-test PRIVATE TilecAnalysis)
add_test(NAME dialect.layouts COMMAND layout-test)
