"""What the CPU kernels are built from: compilation, threads, SIMD lanes and small vectors."""
