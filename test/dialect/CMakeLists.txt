add_executable(layout-test Layouts.c)
target_link_libraries(layout-test PRIVATE TilecAnalysis)
add_test(NAME dialect.layouts COMMAND layout-test)

add_executable(formula-test Formulas.c)
target_include_directories(formula-test PRIVATE ../runtime)
target_link_libraries(formula-test PRIVATE TilecDialect TilecRuntime)
add_test(NAME dialect.formulas COMMAND formula-test)
