cmake_minimum_required(VERSION 3.26)
project(widenet_example LANGUAGES CXX)

add_subdirectory(../.. widenet EXCLUDE_FROM_ALL)
add_executable(absolute absolute.cpp)
target_link_libraries(absolute PRIVATE widenet::core)
