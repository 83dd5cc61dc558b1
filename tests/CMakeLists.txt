find_package(GTest REQUIRED)

add_subdirectory(simulator)
add_subdirectory(gpu)
