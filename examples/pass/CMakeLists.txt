# A pass in a project of its own, which needs a C compiler and tilec, but no MLIR:
#
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=/where/tilec/is && cmake --build build
#
# `ctest --test-dir build` needs lit and FileCheck: `pip install lit filecheck`.
cmake_minimum_required(VERSION 3.21)
project(reciprocal C)

find_package(tilec 0.1 REQUIRED)
tilec_add_pass_plugin(reciprocal Reciprocal.c)

enable_testing()
add_test(NAME lit COMMAND lit -v ${PROJECT_SOURCE_DIR}/test --path $<TARGET_FILE_DIR:tilec::opt>
                          -Dplugin=$<TARGET_FILE:reciprocal>)
