# What users' own programs take from ranktape.
ranktape_copy(marker_header ${PROJECT_BINARY_DIR}/include ranktape.h)
ranktape_copy(marker_module ${RANKTAPE_LIB_DIR}/python ranktape.py)
