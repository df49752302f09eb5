"""Use the module's BLAS library, as a numerical package does when it is imported."""

import ctypes
import socket
import sys

blas = ctypes.CDLL("libgslcblas.so.0")
blas.cblas_dnrm2.restype = ctypes.c_double
norm = blas.cblas_dnrm2(2, (ctypes.c_double * 2)(3, 4), 1)
print(f"{sys.argv[1]} on {socket.gethostname()}: norm {norm}")
