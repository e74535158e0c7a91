"""8-bit kernels for x86 CPUs with AVX2 or AVX-512. Compiling them for any other CPU aborts the process."""
