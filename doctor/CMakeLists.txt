# Finding CUDA and NCCL, and checking a machine.
ranktape_library(doctor .)
target_link_libraries(doctor PUBLIC recorder PRIVATE nvidia::headers PkgConfig::elf ${CMAKE_DL_LIBS})
