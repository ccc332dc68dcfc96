"""The places where tests and benchmarks run programs: on a library, on ibsim, in a guest."""
